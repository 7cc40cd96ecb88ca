"""The model beside TI-RADS, a reader or a published score."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.calls import Calls, net_benefit
from thyroflow.tasks.evaluation.comparators import Comparison, compare
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.roc import roc
from thyroflow.tasks.report import figures
from thyroflow.tasks.report.columns import judged_labels, scores
from thyroflow.tasks.report.sections import Cell, Figure, Section, Table, Text, Topic, flat


def comparators(evidence: Evidence, call: Bools, cutoffs: Mapping[str, str]) -> Iterator[Topic]:
    """A section for each column. `call` is the model's, for every case."""
    for name, cutoff in cutoffs.items():
        title = f"Against {name}"
        try:
            score, cut = scores(name, judged_labels(evidence, name), cutoff)
            rows = evidence.served & ~np.isnan(score)
            if len(set(evidence.cases.outcome[rows])) < 2:
                raise InputError("The served cases that have it are not of both outcomes.")
        except InputError as error:
            text = Text(text=f"{name} could not be compared. {error}")
            yield Topic(Section(title=title, blocks=(text,)))
            continue
        outcome, risk, patients = evidence.of(rows)
        found = compare(outcome, patients, risk, call[rows], score[rows], cut)
        rule = f"{name} ≥ {cutoff}"
        blocks = (
            _summary(name, found, int(rows.sum()), int((evidence.served & ~rows).sum())),
            _curves(name, rule, outcome, risk, score[rows], found),
            _decisions(name, rule, outcome, patients, risk, score[rows] >= cut),
            _aucs(name, found, clustered=len(set(patients)) < len(patients)),
            _calls(rule, found),
        )
        yield Topic(Section(title=title, blocks=blocks), _metrics(f"comparator.{name}", found))


def _positive_calls(calls: Calls) -> int:
    return calls.true_positives + calls.false_positives


def _metrics(key: str, found: Comparison) -> dict[str, float]:
    theirs, matched = found.calls, found.matched_calls
    return (
        flat(f"{key}.auc", found.auc)
        | flat(f"{key}.model.auc", found.model_auc)
        | flat(f"{key}.gain", found.gain)
        | {f"{key}.p": found.gain.p, f"{key}.p.independent": found.independent_p}
        | {
            metric: value
            for part, calls in (("", theirs), (".model", found.model_calls), (".matched", matched))
            for share in ("sensitivity", "specificity")
            for metric, value in flat(f"{key}{part}.{share}", getattr(calls, share)).items()
        }
        | {
            f"{key}.matched.threshold": found.matched_threshold,
            f"{key}.matched.biopsies_avoided": _positive_calls(theirs) - _positive_calls(matched),
            f"{key}.matched.missed": matched.false_negatives,
            f"{key}.matched.newly_missed": found.newly_missed,
        }
    )


def _summary(name: str, found: Comparison, cases: int, lacking: int) -> Text:
    theirs, matched = found.calls, found.matched_calls
    finding = "The data do not show that either ranks the cases better"
    if found.gain.low > 0 or found.gain.high < 0:
        finding = f"{'The model' if found.gain.low > 0 else name} ranks the cases better"
    avoided = _positive_calls(theirs) - _positive_calls(matched)
    text = (
        f"{finding}: on {cases:,} cases the model's AUC is {found.model_auc.value:.3f}, against "
        f"{found.auc.value:.3f}. If every positive call led to a biopsy, {name} would ask for "
        f"{_positive_calls(theirs):,} and miss {theirs.false_negatives:,} positive cases. At that "
        f"sensitivity the model would ask for {abs(avoided):,} {'more' if avoided < 0 else 'fewer'}"
        f" and miss {matched.false_negatives:,}, of which {name} finds {found.newly_missed:,}. "
        f"Biopsies avoided, as a share of all cases: {found.avoided_share:.1%}."
    )
    if lacking:
        text += f" Left out are {lacking:,} served cases without a value of {name}."
    return Text(text=text)


def _aucs(name: str, found: Comparison, *, clustered: bool) -> Table:
    caption = "DeLong's paired test."
    if clustered:
        caption += (
            " It allows for patients with several cases. If each case counted as independent, as "
            f"in pROC, p would be {figures.p_value(found.independent_p)}."
        )
    row = (*(f"{x:.3f}" for x in (found.model_auc, found.auc, found.gain)),)
    header = ("AUC of this version", f"AUC of {name}", "Difference", "p")
    return Table(caption=caption, header=header, rows=((*row, figures.p_value(found.gain.p)),))


def _calls(rule: str, found: Comparison) -> Table:
    def row(label: str, calls: Calls) -> tuple[Cell, ...]:
        biopsies = _positive_calls(calls)
        avoided = _positive_calls(found.calls) - biopsies
        shares = f"{calls.sensitivity:.2f}", f"{calls.specificity:.2f}"
        return (label, *shares, biopsies, avoided, calls.false_negatives)

    return Table(
        caption=(
            "The last row's threshold was found on these very cases, to match the sensitivity. It "
            "describes them, and is not the threshold that the version uses."
        ),
        header=("Call", "Sensitivity", "Specificity", "Biopsies", "Avoided", "Positives missed"),
        rows=(
            row(rule, found.calls),
            row("This version at its own threshold", found.model_calls),
            row(f"This version at {found.matched_threshold:.3f}", found.matched_calls),
        ),
    )


def _curves(
    name: str, rule: str, outcome: Bools, risk: Floats, score: Floats, found: Comparison
) -> Figure:
    fig, ax = figures.roc_figure()
    numbers = []
    for label, values, calls, style in (
        ("this version", risk, found.model_calls, "-"),
        (name, score, found.calls, "--"),
    ):
        curve = roc(outcome, values)
        (line,) = ax.plot(
            1 - curve.specificity, curve.sensitivity, style, label=figures.shorten(label)
        )
        point = 1 - calls.specificity.value, calls.sensitivity.value
        ax.plot(*point, "o", color=line.get_color(), clip_on=False)
        shares = {"sensitivity": curve.sensitivity, "specificity": curve.specificity}
        numbers.append(pd.DataFrame({"model": label, **shares}))
    ax.legend(loc="lower right", **figures.LEGEND)
    caption = f"ROC curves on the same cases. The dots are the version's threshold, and {rule}."
    return figures.finish(fig, f"roc-against-{name}", caption, pd.concat(numbers))


def _decisions(
    name: str, rule: str, outcome: Bools, patients: Ints, risk: Floats, their_call: Bools
) -> Figure:
    thresholds, top = np.arange(1, 100) / 100, outcome.mean()
    fig, ax = figures.new_figure(height=4.5)
    numbers = [pd.Series(thresholds, name="threshold")]
    for label, values, style, colour in (
        ("this version", risk, "-", figures.BLUE),
        (rule, their_call.astype(float), "--", figures.ORANGE),
        ("treat all", np.ones(len(risk)), "-", figures.GREY),
    ):
        gains = [net_benefit(outcome, values, patients, t).value for t in thresholds]
        ax.plot(thresholds, gains, style, color=colour, label=figures.shorten(label))
        numbers.append(pd.Series(gains, name=label))
    ax.axhline(0, color=figures.INK, linewidth=1, label="treat none")
    ax.set(xlabel="Threshold", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.12 * top, 1.1 * top))
    ax.legend(loc="best", **figures.LEGEND)
    caption = f"Decision curves. {rule} makes the same calls at every threshold."
    return figures.finish(fig, f"decision-against-{name}", caption, pd.concat(numbers, axis=1))
