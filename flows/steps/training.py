"""A new version, from the gathered cases to its verdict on the hold-out."""

import math
from collections.abc import Sequence

import numpy as np

from thyroflow.flows.executor import CachedCheckpoints, DaskExecutor
from thyroflow.flows.results import Gated
from thyroflow.flows.session import Session
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.cohort import Gathered, divide, screened
from thyroflow.flows.steps.evidence import Trial
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.fitting import Fitted, fit_scorer
from thyroflow.flows.steps.gating import Contender, gate
from thyroflow.flows.steps.provenance import package_versions, settings_of
from thyroflow.registry import models, schema
from thyroflow.registry.records import Record
from thyroflow.registry.tracking import Run, tracked
from thyroflow.registry.versions import record_trained
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.evaluation.auc import fold_aucs
from thyroflow.tasks.report.model_sections import training_sections
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.scoring.scorer import largest_change
from thyroflow.tasks.study.cohort import Cohort, suspects

_HEAVY_REPLAYS = 32
"""Cases on which a network is replayed; a table model is replayed on all."""


def train_version(session: Session, cohort: Cohort, gathered: Gathered, cause: str) -> Gated:
    desk, study, layout = session.desk, session.desk.study, cohort.schema
    extraction = Extraction(study.extractor, session.workers)
    cases = screened(stage("extract", extraction.measure, gathered.cases), layout.covariates)
    split = stage("hold out", divide, desk, cases, record=True)
    checkpoints = CachedCheckpoints(desk.home.cache, f"{desk.name}-{gathered.fingerprint}")
    with tracked(session.mlflow, desk.name) as run:
        digests = {"cohort.digest": gathered.fingerprint}
        run.log_settings(settings_of(study) | digests | package_versions())
        executor = DaskExecutor(session.workers.cluster(), checkpoints, run.log_metric)
        fitted = stage("fit", fit_scorer, study, layout, split, executor)
        contender, digest = stage("register", _register, session, run, fitted)
        trial = Trial(split.held_out, [Record.of(case) for case in split.held_out], layout)
        counts = {"rejected": len(split.rejected), "trained on": len(split.training)}
        notes = [*suspects(cohort), *cohort.notes]
        judged = stage("gate", gate, session, contender, trial, gathered.counts | counts, notes)
        # One transaction, so that no version is ever without its patients or its verdict.
        with desk.write() as book:
            book.add(
                schema.versions,
                number=contender.number,
                mlflow_run=run.id,
                digest=digest,
                fingerprint=gathered.fingerprint,
                learner=contender.learner,
                layout=layout.model_dump(mode="json"),
                training_cases=len(split.training),
                cause=cause,
            )
            record_trained(book, contender.number, fitted.trained)
            judged.record(book)
    checkpoints.clear()
    rejections = tuple(f"{case.case.place}, {case.problem}" for case in split.rejected)
    return judged.result.model_copy(
        update={"rejections": rejections, "out_of_fold_auc": _out_of_fold_auc(fitted)}
    )


def _register(session: Session, run: Run, fitted: Fitted) -> tuple[Contender, str]:
    desk = session.desk
    sections = training_sections(fitted.fit)
    run.log_sections(sections)
    with desk.read() as book:
        newest = book.last(schema.versions)
    after = newest.number if newest else 0
    number, digest = models.register(run, desk.name, fitted.scorer, after, desk.home.path)

    def replay(cases: Sequence[Measured], risk: Floats) -> float:
        try:
            stored = models.load(session.mlflow, desk.name, number, run.id, digest)
        except DamagedError:
            return math.inf
        some = slice(_HEAVY_REPLAYS if stored.model.heavy else None)
        again = stored.score(cases[some], session.workers.predict).risks.risk
        return largest_change(risk[some], again)

    contender = Contender(
        number=number,
        scorer=fitted.scorer,
        learner=desk.study.learner_name,
        run=run,
        trained=fitted.trained,
        training_cases=len(fitted.training),
        sections=sections,
        replay=replay,
        training=fitted.training,
        out_of_fold=fitted.fit.out_of_fold,
    )
    return contender, digest


def _out_of_fold_auc(fitted: Fitted) -> float | None:
    out_of_fold = fitted.fit.out_of_fold
    known = ~np.isnan(out_of_fold.risk)
    each = fold_aucs(
        fitted.training.outcome[known], out_of_fold.risks[:, known], out_of_fold.folds[:, known]
    )
    return None if np.isnan(each).all() else float(np.nanmean(each))
