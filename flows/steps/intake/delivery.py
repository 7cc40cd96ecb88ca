"""Delivering committed scores to the outbox."""

from pathlib import Path

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.orchestration.stages import stage
from thyroflow.flows.steps.scoring import output_table
from thyroflow.flows.steps.tables import write_output
from thyroflow.infra.storage.atomic import sweep
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.runs import undelivered_runs
from thyroflow.registry.scores import scores_to_deliver


@stage("deliver")
def deliver(run: RunContext) -> Path | None:
    """Write the file of each run that has none yet, and return the newest.

    Scores are committed first, and a file's name follows from its run, so a second attempt
    writes the same file again and never another.
    """
    outbox, file = run.study.schedule.outbox, None
    sweep(outbox)
    with run.write() as tx:
        withdrawn = PromotionHistory.of(tx).withdrawn
        for record in undelivered_runs(tx):
            if scores := scores_to_deliver(tx, record, withdrawn):
                at = record.at.astimezone(zone_of(run.study))
                file = outbox / f"{run.name}-{at:%Y%m%d-%H%M%S}-run{record.id}.csv"
                write_output(output_table(run, record, scores), file)
            record.undelivered = False
    return file
