"""The flow that scores every row of one table with the champion."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import Private, stage
from thyroflow.flows.results.scores import Scores
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.intake.case_ids import GeneratedIds
from thyroflow.flows.steps.monitoring import refresh_monitoring
from thyroflow.flows.steps.scoring import (
    LoadedVersion,
    Scored,
    load_for_scoring,
    output_table,
    score_cases,
    scores_result,
)
from thyroflow.flows.steps.tables import SCRATCH, source_name, write_output
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.score_history import ScoreHistory, score_histories
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.registry.snapshots import InputSnapshot
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.score import Score, Status, count_by_status
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.table import Source

_NOT_KEPT = "This case_id is already another patient's, so the score is not kept in the ledger."


@flow(name="score", flow_run_name="score {study}", validate_parameters=False)
def score(
    study: str, table: Private[Source], out: Private[Path | None], record: bool = True
) -> Scores:
    """Score every row of a table with the champion."""
    with open_run(study) as run:
        champion = load_for_scoring(run, run.require_champion())
        if not record:
            champion = _without_cache(run, champion)
        # Fetching would leave copies.
        named, extractor = run.named(table.value, fetch=record), champion.scorer.extractor
        rows = read_cases(table.value, champion.schema, extractor, outcome=False, prepare=named)
        cases = GeneratedIds(run, champion).restore(
            champion.extraction.identify(run.remembered(rows))
        )
        scored = score_cases(champion, champion.extraction.extract(cases))
        kept = RunRecord(
            kind=RunKind.DIRECT, started=run.started, version=champion.number, rules=champion.rules
        )
        scores = [score for _, score in scored]
        if record:
            scores = _record(run, kept, champion, source_name(table.value), scored)
        scores = _with_forgotten(rows, cases, scores)
        write_output(output_table(run, kept, scores), out.value)
        if record:
            refresh_monitoring(run)
        return scores_result(run, kept, scores, out=out.value, forgotten=len(rows) - len(cases))


def _without_cache(run: RunContext, version: LoadedVersion) -> LoadedVersion:
    """With a part of the cache of its own, where every worker can reach it, that is then erased."""
    cache = run.home.cache
    prefix = f"{SCRATCH}{uuid.uuid4().hex}"
    run.cleanup.callback(lambda: cache.delete(entry.key for entry in cache.keys(f"{prefix}/")))
    settings = run.home.settings.model_copy(update={"cache": cache.address(prefix)})
    workers = replace(version.extraction.workers, home=replace(run.home, settings=settings))
    return replace(version, extraction=replace(version.extraction, workers=workers))


def _with_forgotten(
    rows: Sequence[Case], cases: Sequence[Case], scores: list[Score]
) -> list[Score]:
    """A row for every row of the table, in its order."""
    remembered, given = {case.patient_id for case in cases}, iter(scores)
    return [
        next(given)
        if row.patient_id in remembered
        else Score(
            row.case_id,
            row.patient_id,
            Status.REJECTED,
            "This patient was forgotten, and is not scored.",
            reason_code=ReasonCode.INVALID_ROW,
        )
        for row in rows
    ]


@stage("record")
def _record(
    run: RunContext, record: RunRecord, version: LoadedVersion, source: str, scored: Scored
) -> list[Score]:
    """Keep the scores that the ledger lacks. The run is kept only if there are any."""
    scores, new = [], []
    with run.write() as tx:
        known = score_histories(tx, {case.case_id for case, _ in scored})
        for case, score in scored:
            history = known.get(case.case_id, ScoreHistory())
            last = history.latest if history.rows else None
            again = last is not None and version.snapshot(case).repeats(InputSnapshot.of(last))
            if history.owner not in (None, score.patient_id):
                score = replace(score, reason=f"{score.reason} {_NOT_KEPT}".strip())
            elif not (
                last and again and (last.version, last.status) == (version.number, score.status)
            ):
                new.append((replace(case, origin=Origin(source, again=again)), score))
            scores.append(score)
        if new:
            counts = count_by_status(score for _, score in new)
            kept = add_run(tx, replace(record, **counts))
            add_scores(tx, kept, version.number, Channel.DIRECT, new, version.inputs)
    return scores
