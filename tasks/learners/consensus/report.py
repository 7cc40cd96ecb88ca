"""The report's sections: by count, by step and by family, and the features that were chosen."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.learners.consensus.families import families_of
from thyroflow.tasks.learners.consensus.figures import frequencies, heat_map
from thyroflow.tasks.learners.consensus.fitting import Consensus, score_fold
from thyroflow.tasks.learners.consensus.selection import STEPS, Tally
from thyroflow.tasks.learners.folds import gather
from thyroflow.tasks.report.figures import table
from thyroflow.tasks.report.sections import Section, Table, Text


def consensus_sections(fit: Consensus) -> Sequence[Section]:
    design, total = fit.plan.design, reduce(add, fit.tallies)
    text = (
        f"Features were chosen in {total.bootstraps} bootstraps of the training patients, each by "
        "a rank-sum test, a genetic algorithm and a sparse fit, and ranked by how often they "
        "survived all three. "
    )
    if not len(fit.chosen):
        text += "None ever did, so the model uses the covariates if any vary, or the prevalence."
        return [Section(title="Feature selection", blocks=(Text(text=text),))]
    text += (
        f"The model is a support vector machine on the first {len(fit.chosen)}. In these tables "
        "each fold is scored with features that were chosen without it."
    )
    tables = _by_step(fit, total), _by_count(fit), _by_family(fit)
    figures = [frequencies(design, total, fit.chosen)]
    if len(fit.chosen) > 2:
        figures.append(heat_map(design, fit.chosen))
    return [
        Section(title="Feature selection", blocks=(Text(text=text), *tables)),
        Section(title="The chosen features", blocks=tuple(figures)),
    ]


def _by_step(fit: Consensus, total: Tally) -> Table:
    design = fit.plan.design
    measured = np.flatnonzero(~np.isnan(design.values).all(axis=0))
    kept = [max(1, round(each.sum() / total.bootstraps)) for each in total.survivals]
    choices = [
        [measured, *(tally.ranking(step)[:count] for step, count in enumerate(kept, 1))]
        for tally in fit.tallies
    ]
    frame = pd.DataFrame({"after": ["no selection", *STEPS], "features": [len(measured), *kept]})
    caption = (
        "Performance after each step, with as many features as a bootstrap kept on average: "
        "those that passed the step most often."
    )
    return table(caption, frame.join(_performance(fit, choices)))


def _by_count(fit: Consensus) -> Table:
    available = len(reduce(add, fit.tallies).ranking())
    frame = pd.DataFrame({"features": np.minimum(fit.counts, available), **_summary(fit.aucs)})
    frame["kept"] = np.arange(len(frame)) == fit.best
    frame = frame.sort_values(["features", "kept"]).drop_duplicates("features", keep="last")
    caption = "Performance by the number of features. The best is flattered by being chosen."
    return table(caption, frame)


def _by_family(fit: Consensus) -> Table:
    design = fit.plan.design
    family = families_of(design)
    measured = ~np.isnan(design.values).all(axis=0)
    names = np.unique(family[measured])

    def best_of(name: str, tally: Tally) -> Ints:
        ranked = tally.ranking()
        own = ranked[family[ranked] == name][: fit.counts[fit.best]]
        return own if len(own) else np.flatnonzero(family == name)

    frame = pd.DataFrame(
        {
            "family": names,
            "features before": [np.count_nonzero(measured & (family == name)) for name in names],
            "features after": [np.count_nonzero(family[fit.chosen] == name) for name in names],
        }
    )
    choices = [[best_of(name, tally) for name in names] for tally in fit.tallies]
    frame = frame.join(_performance(fit, choices)).sort_values("mean AUC", ascending=False)
    return table("Each family's features before and after selection, and the family alone.", frame)


def _performance(fit: Consensus, choices: list[list[Ints]]) -> pd.DataFrame:
    """A row for each choice of terms, given fold by fold. A call is a margin above zero."""
    folds, outcome = fit.plan.folds[:1], fit.plan.design.outcome
    by_fold = [score_fold(fit.plan, job) for job in enumerate(choices[: int(folds.max()) + 1])]
    scores = [gather(folds, each) for each in zip(*by_fold, strict=True)]
    calls = np.concatenate(scores) > 0
    return pd.DataFrame(
        {
            **_summary(np.array([fold_aucs(outcome, each, folds) for each in scores])),
            "accuracy": (calls == outcome).mean(axis=1),
            "sensitivity": calls[:, outcome].mean(axis=1),
            "specificity": 1 - calls[:, ~outcome].mean(axis=1),
        }
    )


def _summary(aucs: Floats) -> dict[str, Floats]:
    return {"mean AUC": np.nanmean(aucs, axis=1), "SD over folds": np.nanstd(aucs, axis=1, ddof=1)}
