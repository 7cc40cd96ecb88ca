"""One page on why a case got its risk."""

from dataclasses import replace
from pathlib import Path

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Explained
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.pictures import file_stem, write_attachments, write_text
from thyroflow.flows.steps.scoring import Scoring
from thyroflow.flows.timetable import zone_of
from thyroflow.registry import schema
from thyroflow.registry.ledger import Row
from thyroflow.registry.pasts import pasts
from thyroflow.registry.promotion import Reign
from thyroflow.registry.records import Record
from thyroflow.registry.scores import score_of
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.extractor import Features, Overlay
from thyroflow.tasks.report.model_sections import explanation_sections
from thyroflow.tasks.report.page import render_page
from thyroflow.tasks.report.sections import Section, Table, Text
from thyroflow.tasks.scoring.score import Status


def explain(
    study: StudySource, case_id: str, *, out: Location | None = None, home: Location | None = None
) -> Explained:
    """Explains the case's latest score, with the version that gave it."""
    desk = Desk.open(study, home)
    with desk.read() as book:
        past = pasts(book, {case_id}).get(case_id)
        if past is None:
            raise InputError(
                f"{desk.name} has never scored a case {case_id}. Run thyroflow score first."
            )
        (row,) = book.rows(schema.scores, schema.scores.c.id == past.latest.id)
        reign = Reign.of(book)
    beside = desk.study.path.with_name(f"{desk.name}-explained") / f"{file_stem(case_id)}.html"
    page = Path(out).absolute() if out else beside
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page.name}: the explanation is a web page. End the name in .html.")

    def flow(session: Session) -> None:
        sections, overlays = [_summary(desk, row, reign)], list[Overlay]()
        if row.status != Status.REJECTED:
            scoring = Scoring.of(session, row.version)
            sections += stage("explain", _reasons, scoring, row)
            record = Record.from_json(row.record)
            (found,) = scoring.extraction.identify([scoring.recall(record).measured.case])
            if found.measured.digests == record.digests and found.files:
                scoring.extraction.measure([found])
                overlays += stage("draw", scoring.extraction.draw, [found])[0]
        write_attachments(overlays, page.parent, page.stem)
        lead = f"Study {desk.name}, patient {row.patient_id}."
        write_text(page, render_page(f"Case {case_id}", lead, sections, overlays))

    run_flow("explain", desk, flow)
    return Explained(
        study=desk.name,
        case_id=case_id,
        version=row.version,
        status=row.status,
        risk=row.risk,
        page=page,
    )


def _summary(desk: Desk, row: Row, reign: Reign) -> Section:
    score, when = score_of(row), f"{row.at.astimezone(zone_of(desk.study)):%Y-%m-%d %H:%M}"
    outcome = f"gave a risk of {score.risk:.3f}" if score.risk is not None else "gave no risk"
    texts = [
        f"Version {row.version} was withdrawn: do not rely on this score."
        if row.version in reign.withdrawn
        else None,
        f"On {when}, version {row.version} {outcome} ({score.status}). {score.reason}",
        reign.override_of(row.version),
    ]
    blocks: list[Text | Table] = [Text(text=text) for text in texts if text]
    if calls := score.calls:
        rows = tuple(
            (rule, score.thresholds[rule], "positive" if call else "negative")
            for rule, call in calls.items()
        )
        caption = "A call is positive when the risk is at or above the threshold."
        blocks.append(Table(caption=caption, header=("Rule", "Threshold", "Call"), rows=rows))
    return Section(title="Score", blocks=tuple(blocks))


def _reasons(scoring: Scoring, row: Row) -> list[Section]:
    scorer, found = scoring.scorer, scoring.recall(Record.from_json(row.record))
    if scorer.model.heavy:
        (measured,) = scoring.extraction.measure([found])
    else:
        # The ledger has the very values that were scored, whatever became of the files.
        measured = replace(found.measured, features=Features(row.features), problem=None)
    if measured.problem:
        return [Section(title="Why", blocks=(Text(text=measured.problem),))]
    data = scorer.dataset([measured])
    return explanation_sections(scorer.model, scorer.manifest.profile, data, row.risk)
