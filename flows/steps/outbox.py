"""Writing tables of results, whole or not at all."""

from pathlib import Path

import pandas as pd

from thyroflow.flows.desk import Desk
from thyroflow.flows.timetable import zone_of
from thyroflow.infra.storage import atomic_write
from thyroflow.infra.storage.atomic import sweep
from thyroflow.registry.promotion import Reign
from thyroflow.registry.schema import runs, scores
from thyroflow.registry.scores import Channel, score_of, without_features
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.score import score_table, stamped
from thyroflow.tasks.tables.output import check_output_suffix, write_table
from thyroflow.tasks.tables.table import Source


def check_out(out: Path, *inputs: Source) -> None:
    """Refuse before the work is done, and never write over what was read."""
    check_output_suffix(out)
    if any(isinstance(each, Path) and each.resolve() == out.resolve() for each in inputs):
        raise InputError(f"{out} is an input of this command. Give --out another name.")


def write_out(table: pd.DataFrame, out: Path) -> None:
    with atomic_write(out) as draft:
        write_table(table, draft, out.suffix)


def deliver(desk: Desk) -> dict[int, Path]:
    """Write the file of each run that has none yet: this one's, and any that a kill cut short.

    Scores are committed first, and a file's name follows from its run, so a second attempt
    writes the same file again and never another.
    """
    outbox, zone, written = desk.study.schedule.outbox, zone_of(desk.study), {}
    sweep(outbox)
    with desk.write() as book:
        withdrawn = Reign.of(book).withdrawn
        for run in book.rows(runs, runs.c.undelivered):
            own = without_features(book, scores.c.run == run.id, scores.c.channel == Channel.INBOX)
            if run.version in withdrawn:
                # The next run replaces its risks; nobody should get them first.
                own = own.where(scores.c.risk.is_(None))
            if rows := book.all(own.order_by(scores.c.id)):
                table = score_table([score_of(row) for row in rows], run.rules)
                at = run.at.astimezone(zone)
                written[run.id] = outbox / f"{desk.name}-{at:%Y%m%d-%H%M%S}-run{run.id}.csv"
                write_out(stamped(table, run.version, at), written[run.id])
            book.update(runs, runs.c.id == run.id, undelivered=False)
    return written
