"""A scorer from the study file alone: an equation with fixed thresholds needs no patients."""

import math
from dataclasses import replace

import numpy as np

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.profile import CategoryProfile, NumberProfile, Profile
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.evaluation.thresholds import Point, Stratum, Thresholds
from thyroflow.tasks.learners.design import Term
from thyroflow.tasks.learners.equation import Equation, term_named
from thyroflow.tasks.learners.estimators import Linear
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.scoring.scorer import ModelManifest, Scorer
from thyroflow.tasks.study.resolve import stated_schema
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.outcomes import NO, YES


def written_equation(study: Study) -> Scorer:
    """It knows the categories that its terms name, and abstains on any other."""
    equation, spec = study.learner, study.cohort
    assert isinstance(equation, Equation)
    weights = {term_named(name): weight for name, weight in sorted(equation.coefficients.items())}
    levels = _levels(list(weights))
    model = TableModel(
        replace(Preparation.unchanged(list(weights)), levels=levels),
        Linear(equation.intercept, np.array(list(weights.values()))),
    )
    # Without a table to look in, an imaging study says which of the names are its columns.
    listed, extractor = {*spec.covariates, *spec.ratios, *levels}, study.extractor
    columns = tuple(name for name in model.inputs if name in listed or not extractor.columns())
    outcomes = {} if spec.positive else {"positive": YES, "negative": NO}
    thresholds, spellings = _thresholds(study), dict(levels)
    if spec.strata and not spec.strata.cuts:
        spellings.setdefault(spec.strata.column, tuple(thresholds.strata or ()))
    read = {"covariates": columns, "categorical": tuple(levels), "spellings": spellings}
    profiles = {
        name: CategoryProfile(counts=dict.fromkeys(levels[name], 0))
        if name in levels
        else NumberProfile(count=0)
        for name in model.inputs
    }
    manifest = ModelManifest(
        method=study.method,
        extractor=extractor.model_dump(mode="json"),
        extractor_revision=extractor.revision,
        table_schema=stated_schema(study).model_copy(update=outcomes | read),
        features=tuple(name for name in model.inputs if name not in columns),
        thresholds=thresholds,
        profile=Profile(cases=0, columns=profiles, risk=NumberProfile(count=0), rejected_share=0),
        parameters=0,
        sample_risks=tuple(model.predict(model.sample()).risk),
    )
    return Scorer(manifest, model)


def _levels(terms: list[Term]) -> dict[str, tuple[str, ...]]:
    levels: dict[str, tuple[str, ...]] = {}
    for column, level in terms:
        if level is not None:
            levels[column] = (*levels.get(column, ()), level)
    for column, named in levels.items():
        if len(named) < 2:
            raise InputError(
                f"[model] coefficients: with no cohort to show the other categories of {column}, "
                f'a misspelt "{named[0]}" would pass as one of them. Name each, with 0 for the '
                f'reference, as in "{column}=other" = 0.'
            )
    return levels


def _thresholds(study: Study) -> Thresholds:
    """A stratum is served if `fixed` or `serve_strata` names it, or if neither names any."""
    spec, strata = study.thresholds, study.cohort.strata

    def points(own: float | None) -> tuple[Point, ...]:
        levels = [parse_rule(rule).level for rule in spec.rules]
        unknown = {"sensitivity": math.nan, "specificity": math.nan}
        return tuple(
            Point(rule=rule, threshold=level, fixed=True, **unknown)
            for rule, level in zip(spec.rules, [own or levels[0], *levels[1:]], strict=True)
        )

    served = {
        name: Stratum(positives=0, negatives=0, auc=math.nan, points=points(spec.fixed.get(name)))
        for name in (*spec.fixed, *spec.serve_strata)
    }
    return Thresholds(overall=points(None), strata=served if strata and served else None)
