"""A version at work on new cases: scoring them, and seeing whether they have drifted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from thyroflow.flows.context import RunContext
from thyroflow.flows.failures import log_error, public_cause
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.results.scores import Scores
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.promotion import require_present_extractor
from thyroflow.registry.alerts import AlertKind, set_alerts
from thyroflow.registry.automatic_outlines import gives_automatic
from thyroflow.registry.identity import Identity, IdentityKey, link, seen_in
from thyroflow.registry.promotion import challenger
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.runs import RunRecord, set_drift
from thyroflow.registry.scores import Channel, add_scores, recent_scores
from thyroflow.registry.snapshots import InputSnapshot
from thyroflow.registry.versions import trained_on
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.evaluation.drift import find_drift
from thyroflow.tasks.scoring.feature_table import columns_read, covariate_table, feature_table
from thyroflow.tasks.scoring.score import Score, Status, count_by_status, score_table, with_version
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.schema import TableSchema

_DRIFT_WINDOW = {"runs": 14, "fewest": 100, "most": 2000}

Scored = list[tuple[Case, Score]]


@dataclass(frozen=True)
class LoadedVersion:
    number: int
    scorer: Scorer
    schema: TableSchema
    extraction: Extraction
    trained: Collection[IdentityKey]

    @property
    def rules(self) -> list[str]:
        return list(self.scorer.manifest.thresholds.rules)

    @cached_property
    def _columns(self) -> tuple[tuple[str, ...], set[str]]:
        read = columns_read(self.schema, self.scorer.extractor)
        return read, set(self.scorer.manifest.table_schema.needed).difference(read)

    def inputs(self, case: Case) -> dict[str, str]:
        """With any covariates that the model dropped, since a retraining will read them."""
        read, dropped = self._columns
        return case.inputs([*read, *(dropped & case.cells.keys())])

    def snapshot(self, case: Case, source: str = "", saved: float = 0) -> InputSnapshot:
        return InputSnapshot(source, saved, self.number, self.inputs(case), CaseRecord.of(case))

    def recall(self, record: CaseRecord, origin: Origin) -> Case:
        return replace(self.extraction.recall(record, self.schema), origin=origin)


@stage("load")
def load_version(run: RunContext, number: int) -> LoadedVersion:
    """Load a version from MLflow, and check its files."""
    scorer = run.load_scorer(number)
    extraction = Extraction(scorer.extractor, run.urgent_workers)
    with run.read() as tx:
        trained = trained_on(tx, number)
        if scorer.networks:
            scorer = replace(scorer, gives_automatic=bool(gives_automatic(tx, number)))
    schema = scoring_schema(scorer.schema, run.study)
    return LoadedVersion(number, scorer, schema, extraction, trained)


def load_for_scoring(run: RunContext, number: int) -> LoadedVersion:
    version = load_version(run, number)
    require_present_extractor(run, number, version.scorer)
    return version


@stage("score")
def score_cases(version: LoadedVersion, cases: Sequence[Case]) -> Scored:
    """Give each extracted case a risk, or the reason why it has none."""
    scores = version.scorer.score(cases, version.extraction.workers.predict).scores
    counts = ", ".join(f"{count:,} {status}" for status, count in count_by_status(scores).items())
    log(f"Version {version.number}: {counts}.")
    seen = seen_in([Identity(case.patient_id, case.images) for case in cases], version.trained)
    return [
        (case, replace(score, trained_on=known))
        for case, score, known in zip(cases, scores, seen, strict=True)
    ]


def output_table(run: RunContext, record: RunRecord, scores: Sequence[Score]) -> pd.DataFrame:
    at = record.at.astimezone(zone_of(run.study))
    return with_version(score_table(scores, record.rules), record.version, at)


def scores_result(
    run: RunContext, record: RunRecord, scores: Sequence[Score], **more: Any
) -> Scores:
    return Scores(
        study=run.name,
        version=record.version or 0,
        notes=tuple(filter(None, [run.promotions().override_of(record.version)])),
        alerts=listed_alerts(run),
        page=run.page,
        table=output_table(run, record, scores),
        **count_by_status(scores),
        **more,
    )


@stage("shadow")
def score_with_challenger(run: RunContext, record: RunRecord, scored: Scored) -> None:
    """Score the champion's cases into the ledger only. A failure is an alert, and stops nothing."""
    with run.read() as tx:
        number = challenger(tx)
    failure = {}
    try:
        if number is not None:
            version = load_for_scoring(run, number)
            cases = [
                version.recall(CaseRecord.of(case), case.origin)
                for case, score in scored
                # The ledger's copy of a row would escape the checks on its ID and its paths.
                if score.status is not Status.REJECTED
            ]
            shadows = score_cases(version, version.extraction.extract(cases))
            with run.write() as tx:
                add_scores(tx, record, number, Channel.SHADOW, shadows, version.inputs)
    except Exception as error:
        failure[str(number)] = (
            f"The challenger, version {number}, could not score. The champion's scores are not "
            f"affected. {public_cause(error)} {log_error(run.home.path, error)}"
        )
    with run.write() as tx:
        set_alerts(tx, AlertKind.CHALLENGER_FAILED, failure)


@stage("look for drift")
def record_drift(run: RunContext, version: LoadedVersion, record: RunRecord) -> None:
    """Compare the recent cases with the version's training data."""
    with run.read() as tx:
        # Ineligible cases were not trained on either, so they say nothing about drift.
        rows = [row for row in recent_scores(tx, version.number, **_DRIFT_WINDOW) if row.eligible]
    used = [row for row in rows if row.score.measured]
    manifest = version.scorer.manifest
    values = [row.features for row in used]
    tables = [covariate_table(values, version.schema), feature_table(values, manifest.features)]
    drifts = find_drift(
        manifest.profile,
        pd.concat(tables, axis=1),
        risk=np.array([row.raw_risk for row in used], dtype=float),
        patients=np.array(link([row.record.identity for row in used]), dtype=int),
        rejected=len(rows) - len(used),
    )
    with run.write() as tx:
        set_drift(tx, record, drifts)
