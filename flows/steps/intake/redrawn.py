"""Scoring a case with the outline that a reviewer drew or upheld, in place of its table's."""

from dataclasses import replace

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.reviews import overruled_case_ids, overruling_cells, reviews_of
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.snapshots import CaseKey, InputSnapshot
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode


def apply_redrawn_boxes(
    context: StudyContext, version: LoadedVersion, pending: dict[CaseKey, Case]
) -> None:
    """Add the cases whose new box awaits its score, and keep it where a table has the old one."""
    with context.read() as tx:
        case_ids = overruled_case_ids(tx)
        reviews, histories = reviews_of(tx, case_ids), score_histories(tx, case_ids)
    for key, own in reviews.items():
        if key[0] not in histories:
            continue
        history = histories[key[0]]
        last = (history.delivered(key[1]) or [history.latest])[-1]
        if case := pending.get(key):
            if case.problem and case.problem_code.about_row:
                continue
            record, origin = CaseRecord.of(case), case.origin
        elif last.reason_code is ReasonCode.VOIDED:
            continue
        else:
            record, origin = last.record, replace(last.origin, again=True)
        with context.read() as tx:
            cells = overruling_cells(tx, own, record)
        if cells is None or (case is None and last.patient_id != key[1]):
            continue
        redrawn = version.recall(replace(record, cells=record.cells | cells), origin)
        if version.snapshot(redrawn).repeats(InputSnapshot.of(last)):
            pending.pop(key, None)
        else:
            pending[key] = redrawn
