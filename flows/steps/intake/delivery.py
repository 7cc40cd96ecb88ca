"""Delivering committed scores to the outbox."""

import posixpath
from dataclasses import replace
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.intake.folders import require_folders, unusable
from thyroflow.flows.steps.intake.outbox import file_of
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.storage.atomic import atomic_write, sweep
from thyroflow.registry.folders import caught_up, not_delivered_before
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import RunRecord, mark_delivered, undelivered_runs
from thyroflow.registry.scores import scores_to_deliver
from thyroflow.tasks.scoring.score import Score, Status, score_table, with_version
from thyroflow.tasks.tables.output import write_table

_OWNER_AND_GROUP = 0o660
"""Whatever collects the scores usually has an account of its own."""
_WAIT_SECONDS = 60


@stage("deliver")
def deliver(context: StudyContext) -> Path | None:
    """Write the file of each run that has none yet, and return the newest.

    Scores are committed first, and a file's name follows from its run, so a second attempt
    writes the same file again and never another.
    """
    sweep(context.study.schedule.outbox)
    # Not the ledger's lock, which a share that hangs would keep from a rollback.
    try:
        with FileLock(context.home.folder("locks") / f"{context.name}.outbox", _WAIT_SECONDS):
            with context.read() as tx:
                records = undelivered_runs(tx)
            files = [_deliver(context, record) for record in records]
    except Timeout:
        raise ServiceError(
            "Another run hangs while it writes to the outbox. Check the share, and stop that run."
        ) from None
    return next(filter(None, reversed(files)), None)


def with_place(score: Score, source: str, place: str) -> Score:
    """A run's file mixes tables, so a row that needs someone's attention says where it stood."""
    if score.status is Status.SCORED:
        return score
    folder = "" if source.startswith("/") else posixpath.dirname(source)
    return replace(score, reason=f"{posixpath.join(folder, place)}: {score.reason}")


def _deliver(context: StudyContext, record: RunRecord) -> Path | None:
    with context.read() as tx:
        rows = scores_to_deliver(tx, record, PromotionHistory.of(tx).withdrawn)
        scores = [with_place(row.score, row.source, row.record.place) for row in rows]
        new = not_delivered_before(tx, record.version, scores)
    file = file_of(context, record) if new else None
    if file:
        at = record.at.astimezone(zone_of(context.study))
        _write(context, with_version(score_table(new, record.rules), record.version, at), file)
    with context.write() as tx:
        caught_up(tx, scores)
        mark_delivered(tx, record)
    return file


def _write(context: StudyContext, table: pd.DataFrame, file: Path) -> None:
    require_folders(context)
    try:
        with atomic_write(file, mode=_OWNER_AND_GROUP) as draft:
            write_table(table, draft, file.suffix)
    except OSError as error:
        raise unusable("outbox", error) from None
    except ServiceError:
        raise ServiceError("The outbox's disk is full. Free some space; the scores wait.") from None
    try:
        require_folders(context)
    except ServiceError:
        # If the share went just before the write, the file lies under its mount point.
        file.unlink(missing_ok=True)
        raise
