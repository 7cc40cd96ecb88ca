"""From the training cases to a scorer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.learner import Fit, Model, Risks
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.evaluation.nodules import by_nodule, nodules_of
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.evaluation.thresholds import choose_thresholds
from thyroflow.tasks.methods import method_named
from thyroflow.tasks.scoring.applicability import Applicability
from thyroflow.tasks.scoring.feature_table import ImageMeasures, feature_names, labelled
from thyroflow.tasks.scoring.scorer import FORMAT, FORMAT_WITHOUT_NETWORKS, ModelManifest, Scorer
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.schema import TableSchema

_CASES_PER_BATCH = 8


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    fit: Fit
    training: Labelled

    @property
    def out_of_fold_auc(self) -> float | None:
        found = self.fit.out_of_fold
        known = ~np.isnan(found.risk)
        each = fold_aucs(self.training.outcome[known], found.risks[:, known], found.folds[:, known])
        return None if np.isnan(each).all() else float(np.nanmean(each))


def fit_scorer(
    study: Study,
    extractor: Extractor,
    schema: TableSchema,
    cases: Sequence[Case],
    patients: Sequence[int],
    rejected_share: float,
    executor: Executor,
) -> Fitted:
    """Cases with the same number in `patients` stay together in every fold."""
    features = feature_names(cases)
    training = labelled(cases, patients, schema, features)
    found = study.learner.fit(training, executor)
    sample = found.model.predict(found.model.sample()).risk
    manifest = ModelManifest(
        format=FORMAT if extractor.networks else FORMAT_WITHOUT_NETWORKS,
        method=study.method,
        extractor=extractor.model_dump(mode="json"),
        extractor_revision=extractor.revision,
        networks={name: network.digest for name, network in sorted(extractor.networks.items())},
        table_schema=schema,
        features=features,
        thresholds=choose_thresholds(
            study.thresholds, *by_nodule(training, found.out_of_fold, nodules_of(cases)), study.gate
        ),
        profile=Profile.of(
            training.data.table, found.out_of_fold.risk, rejected_share, training.patients
        ),
        parameters=_parameters(training) if study.learner.learns and not found.model.heavy else 0,
        sample_risks=tuple(None if np.isnan(risk) else float(risk) for risk in sample),
    )
    applicability = learn_applicability(study.method, found.model, cases, training, executor)
    return Fitted(Scorer(manifest, found.model, applicability, extractor.networks), found, training)


def learn_applicability(
    method: str, model: Model, cases: Sequence[Case], training: Labelled, executor: Executor
) -> Applicability:
    """From `cases`, which are `training` row for row. The model need not have learnt from them."""
    data, embedding = training.data, None
    if model.heavy:
        batches = np.array_split(np.arange(len(data)), math.ceil(len(data) / _CASES_PER_BATCH))
        found = executor.map(_embed, model, [data.take(rows) for rows in batches], gpu=True)
        embedding = Risks.joined(len(data), zip(batches, found, strict=True)).embedding
    image = ImageMeasures.of(cases, data.features, method_named(method).size, embedding)
    covariates = set(model.inputs).difference(data.features)
    return Applicability.learn(training, sorted(covariates), image.table, image.sizes)


def _embed(model: Model, data: Dataset) -> Risks:
    return Risks(np.full(len(data), np.nan), embedding=model.embed(data))


def learns_from_patients(study: Study) -> bool:
    """False for a published equation with fixed thresholds."""
    fixed = all(parse_rule(rule).kind == "fixed" for rule in study.thresholds.rules)
    return study.learner.learns or not fixed


def _parameters(training: Labelled) -> int:
    """A number is one parameter, and a category one for each level but the first."""
    return sum(
        1 if column.dtype == np.float64 else column.nunique() - 1
        for _, column in training.data.table.items()
        if column.nunique() > 1
    )
