"""Score every row of one table with the champion."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Scores
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.naming import Naming
from thyroflow.flows.steps.outbox import check_out, write_out
from thyroflow.flows.steps.reading import Cases, as_source, source_name
from thyroflow.flows.steps.review import review
from thyroflow.flows.steps.scoring import Pending, Scoring
from thyroflow.flows.timetable import zone_of
from thyroflow.registry import scores
from thyroflow.registry.pasts import Past, pasts
from thyroflow.registry.promotion import Reign
from thyroflow.registry.runs import Kind, counts, record_run
from thyroflow.registry.schema import now
from thyroflow.registry.statements import Statement
from thyroflow.tasks.scoring.score import Score, score_table, stamped
from thyroflow.tasks.tables.cases import read_cases

_NOT_KEPT = "This case_id is already another patient's, so the score is not kept in the ledger."


def score(
    study: StudySource, cases: Cases, *, out: Location | None = None, home: Location | None = None
) -> Scores:
    """The rows are the result's `table`, and are written only if `out` is given."""
    desk, source, started = Desk.open(study, home), as_source(cases), now()
    file = None if out is None else Path(out).absolute()
    if file:
        check_out(file, source, desk.study.cohort.table)
    with desk.read() as book:
        Reign.of(book).require_champion(desk.name)

    def flow(session: Session) -> Scores:
        with desk.read() as book:
            reign = Reign.of(book)
        scoring = Scoring.of(session, reign.require_champion(desk.name))
        read = read_cases(source, scoring.layout, scoring.scorer.extractor, outcome=False)
        found = Naming(scoring).named(scoring.extraction.identify(read))
        entries = scoring.score([Pending(case, source_name(source)) for case in found])
        at = now()
        rows, run = stage("record", _record, scoring, entries, started, at)
        table = score_table(rows, scoring.scorer.manifest.thresholds.rules)
        table = stamped(table, scoring.version, at.astimezone(zone_of(desk.study)))
        if file:
            write_out(table, file)
        if run:
            stage("look for drift", scoring.record_drift, run)
            stage("review", review, desk)
        with desk.read() as book:
            return Scores(
                study=desk.name,
                version=scoring.version,
                **counts(rows),
                notes=tuple(filter(None, [reign.override_of(scoring.version)])),
                alerts=listed_alerts(book),
                out=file,
                page=desk.page,
                table=table,
            )

    return run_flow("score", desk, flow)


def _record(
    scoring: Scoring, entries: Sequence[scores.Entry], started: datetime, at: datetime
) -> tuple[list[Score], int | None]:
    """Keep the scores that the ledger lacks. Returns every row, and the run if any was kept."""
    rows, new = [], []
    with scoring.session.desk.write() as book:
        known = pasts(book, {entry.score.case_id for entry in entries})
        for entry in entries:
            score, past = entry.score, known.get(entry.score.case_id, Past())
            last = past.latest if past.rows else None
            again = last is not None and scoring.statement(entry.measured).repeats(
                Statement.of(last)
            )
            if past.owner not in (None, score.patient_id):
                score = replace(score, reason=f"{score.reason} {_NOT_KEPT}".strip())
            elif not (
                last and again and (last.version, last.status) == (scoring.version, score.status)
            ):
                new.append(replace(entry, again=again))
            rows.append(score)
        if not new:
            return rows, None
        counted = counts(entry.score for entry in new)
        run = record_run(book, Kind.DIRECT, started, at=at, version=scoring.version, **counted)
        scores.append(book, run, scoring.version, scores.Channel.DIRECT, new, at)
    return rows, run
