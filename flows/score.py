"""The flow that scores every row of one table with the champion."""

from dataclasses import replace
from pathlib import Path

from prefect import flow

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import Private, stage
from thyroflow.flows.results.scores import Scores
from thyroflow.flows.runs import open_run
from thyroflow.flows.steps.intake.case_ids import GeneratedIds
from thyroflow.flows.steps.monitoring import publish
from thyroflow.flows.steps.scoring import (
    LoadedVersion,
    Scored,
    load_for_scoring,
    output_table,
    record_drift,
    score_cases,
    scores_result,
)
from thyroflow.flows.steps.tables import source_name, write_output
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.score_history import ScoreHistory, score_histories
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.registry.snapshots import InputSnapshot
from thyroflow.tasks.core.case import Origin
from thyroflow.tasks.scoring.score import Score, count_by_status
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.table import Source

_NOT_KEPT = "This case_id is already another patient's, so the score is not kept in the ledger."


@flow(name="score", flow_run_name="score {study}", validate_parameters=False)
def score(study: str, table: Private[Source], out: Private[Path | None]) -> Scores:
    """Score every row of a table with the champion."""
    with open_run(study) as run:
        champion = load_for_scoring(run, run.promotions().require_champion())
        rows = read_cases(table.value, champion.schema, champion.scorer.extractor, outcome=False)
        cases = GeneratedIds(run, champion).restore(champion.extraction.identify(rows))
        scored = score_cases(champion, champion.extraction.extract(cases))
        record, scores = _record(run, champion, source_name(table.value), scored)
        write_output(output_table(run, record, scores), out.value)
        if record.cases:
            record_drift(run, champion, record)
        publish(run)
        return scores_result(run, record, scores, out=out.value)


@stage("record")
def _record(
    run: RunContext, version: LoadedVersion, source: str, scored: Scored
) -> tuple[RunRecord, list[Score]]:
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
        record = RunRecord(
            kind=RunKind.DIRECT,
            started=run.started,
            version=version.number,
            rules=version.rules,
            **count_by_status(score for _, score in new),
        )
        if new:
            add_scores(tx, add_run(tx, record), version.number, Channel.DIRECT, new, version.inputs)
    return record, scores
