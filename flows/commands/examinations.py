"""What became of each examination that the nightly run has met."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from pydantic import Field

from thyroflow.flows.context import Location, StudyContext, StudySource
from thyroflow.flows.results import Result
from thyroflow.flows.steps.tables import output_path, write_output
from thyroflow.registry.examinations import ExaminationRecord, all_examinations, inbox_files
from thyroflow.registry.pacs_reports import PacsReport, report_state, reports_of
from thyroflow.registry.score_history import ScoreHistory, score_histories
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.dicom.examination import LeftOut
from thyroflow.tasks.dicom.needs import ImageNeeds
from thyroflow.tasks.dicom.selection import Selection, select

_COLUMNS = (
    *("accession_number", "study_uid", "patient_id", "day", "source"),
    *("case_id", "image_uid", "state", "report", "left_out"),
)


class Examinations(Result):
    study: str
    examinations: int
    states: dict[str, int]
    """Of the cases, and of the examinations that have none."""
    reports: dict[str, int]
    left_out: dict[str, int]
    """Files, by the code of their reason."""
    out: Path | None
    table: pd.DataFrame = Field(exclude=True, repr=False)


def examinations(
    study: StudySource, *, out: Location | None = None, home: Location | None = None
) -> Examinations:
    """A row for each case of each examination, and for each examination that has none.

    The rows are the result's `table`, and are written only if `out` is given.
    """
    context = StudyContext.open(study, home)
    file, needs = (
        output_path(out, context.study.cohort.table),
        ImageNeeds.of(context.study.extractor),
    )
    if not (needs and context.study.takes_examinations):
        raise InputError(
            f"{context.name} takes no examinations. Add a [pacs] section, or dicom = true under "
            "[schedule]."
        )
    with context.read() as tx:
        found = [
            (r, select(r.parts, needs, context.study.schedule.series)) for r in all_examinations(tx)
        ]
        ids = {r.examination.case_id(each.key) for r, own in found for each in own.candidates}
        histories, reports = score_histories(tx, ids), reports_of(tx, ids)
        rows = [row for each in found for row in _rows(*each, histories, reports)]
        left_out = Counter(file.left_out for file in inbox_files(tx).values() if file.left_out)
    left_out = sum((own.left_out for _, own in found), left_out)
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype="str")
    write_output(table, file)
    return Examinations(
        study=context.name,
        examinations=len(found),
        states=Counter(table["state"]),
        reports=Counter(filter(None, table["report"])),
        left_out={reason.value: count for reason, count in left_out.items()},
        out=file,
        table=table,
    )


def counted(left_out: Mapping[str, int]) -> str:
    return ", ".join(f"{LeftOut(reason).words} ({count:,})" for reason, count in left_out.items())


def _rows(
    record: ExaminationRecord,
    selection: Selection,
    histories: Mapping[str, ScoreHistory],
    reports: Mapping[str, Sequence[PacsReport]],
) -> list[tuple[str, ...]]:
    cases = []
    for candidate in selection.candidates:
        case_id = record.examination.case_id(candidate.key)
        given = histories.get(case_id, ScoreHistory()).delivered(record.patient_id)
        state = given[-1].status.value if given else "waiting"
        cases.append((case_id, candidate.key, state, report_state(reports.get(case_id, ()))))
    if record.disputed:
        cases = [(c, key, "two patients", report) for c, key, _, report in cases or [("",) * 4]]
    day, source = str(record.day or ""), "pacs" if record.search else "inbox"
    names = record.accession_number, record.study_uid, record.patient_id, day, source
    none = "", "", "no case" if record.parts else "not fetched", ""
    reasons = counted({reason.value: count for reason, count in selection.left_out.items()})
    return [(*names, *case, reasons) for case in cases or [none]]
