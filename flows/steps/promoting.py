"""Promoting a version, after gating it again wherever the champion has changed."""

from thyroflow.flows.session import Session
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.evidence import Trial
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.gating import Contender, gate
from thyroflow.registry import promotion, schema
from thyroflow.registry.records import Record
from thyroflow.registry.versions import Standing


def promote_version(
    session: Session, number: int, override: str | None = None, *, person: bool = True
) -> str | None:
    """Returns why the version is not the champion, if it is not."""
    desk = session.desk
    with desk.read() as book:
        promoted = promotion.Reign.of(book).champion == number
        stale = [] if promoted else promotion.stale_verdicts(book, number)
    for verdict in stale:
        stage("gate again", _gate_again, session, number, verdict)

    def decide() -> str | None:
        with desk.write() as book:
            return promotion.promote(book, number, override, person=person)

    return stage("promote", decide)


def _gate_again(session: Session, number: int, earlier: Standing) -> None:
    contender = Contender.stored(session, number)
    with session.desk.read() as book:
        (row,) = book.rows(schema.verdicts, schema.verdicts.c.id == earlier.row.id)
    records = [Record.from_json(stored) for stored in row.cases]
    layout = contender.scorer.layout
    extraction = Extraction(contender.scorer.extractor, session.workers)
    cases = extraction.measure([extraction.recall(record, layout) for record in records])
    trial = Trial(cases, records, layout, row.source, row.separate_ids)
    judged = gate(session, contender, trial, {"in the cohort": len(cases)})
    with session.desk.write() as book:
        judged.record(book)
