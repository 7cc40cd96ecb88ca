"""From the training cases to a scorer."""

from dataclasses import dataclass

import numpy as np

from thyroflow.flows.steps.cohort import Split
from thyroflow.registry.identity import Mark, link
from thyroflow.registry.records import identity_of
from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.evaluation.thresholds import choose_thresholds
from thyroflow.tasks.scoring.feature_table import feature_names, labelled
from thyroflow.tasks.scoring.scorer import ModelManifest, Scorer
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.schema import TableSchema


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    fit: Fit
    training: Labelled
    trained: frozenset[Mark]
    """The patients and images that anything was learnt from."""


def fit_scorer(study: Study, layout: TableSchema, split: Split, executor: Executor) -> Fitted:
    identities = [identity_of(case) for case in split.training]
    features = feature_names(split.training)
    training = labelled(split.training, link(identities), layout, features)
    fit = study.learner.fit(training, executor)
    usable = len(split.training) + sum(not case.problem for case in split.held_out)
    rejected_share = len(split.rejected) / (usable + len(split.rejected))
    sample = fit.model.predict(fit.model.sample()).risk
    manifest = ModelManifest(
        method=study.method,
        extractor=study.extractor.model_dump(mode="json"),
        layout=layout,
        features=features,
        thresholds=choose_thresholds(study.thresholds, training, fit.out_of_fold, study.gate),
        profile=Profile.of(
            training.data.table, fit.out_of_fold.risk, rejected_share, training.patients
        ),
        parameters=_parameters(training) if study.learner.learns and not fit.model.heavy else 0,
        sample_risks=tuple(None if np.isnan(risk) else float(risk) for risk in sample),
    )
    fixed = all(parse_rule(rule).kind == "fixed" for rule in study.thresholds.rules)
    learnt = study.learner.learns or not fixed
    marks = frozenset(mark for each in identities for mark in each.marks if learnt)
    return Fitted(Scorer(manifest, fit.model), fit, training, marks)


def _parameters(training: Labelled) -> int:
    """A number is one parameter, and a category one for each level but the first."""
    return sum(
        1 if column.dtype == np.float64 else column.nunique() - 1
        for _, column in training.data.table.items()
        if column.nunique() > 1
    )
