"""Withdrawing the scores of a case that was filed under the wrong patient."""

from dataclasses import fields
from typing import Any

from thyroflow.registry.actor import Actor
from thyroflow.registry.inbox_rows import InboxTableRecord
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import now
from thyroflow.registry.outcomes import Diagnosis
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.scores import ScoreRecord
from thyroflow.registry.study_events import EventKind, StudyEvent, add_event
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.scoring.score import Status

_VOIDED: dict[str, Any] = {
    "status": Status.REJECTED,
    "reason": "Its score was voided. Disregard the earlier rows of this case.",
    "reason_code": ReasonCode.VOIDED,
    "risk": None,
    "rad_score": None,
    "thresholds": {},
    "eligible": False,
}


def void_case(tx: StudyTransaction, case_id: str, actor: Actor, reason: str) -> tuple[str, int]:
    """Returns the patient whose case it was, and how many of its outcomes were dropped.

    Its rows become rejections, which nothing trains on or measures and which leave the case's ID
    free. They keep their `raw_risk`, as the record of what was said.
    """
    history = score_histories(tx, {case_id}).get(case_id)
    if history is None:
        raise InputError(f"{tx.study} has never scored a case {case_id}. Check the ID.")
    if (patient := history.owner) is None:
        raise InputError(f"Case {case_id} has no score to void: it is rejected, or void already.")
    delivered = history.delivered(patient)
    last = delivered[-1] if delivered else history.latest
    notice = RunRecord(
        kind=RunKind.VOID,
        started=now(),
        version=last.version,
        rules=tx.session.get_one(RunRecord, last.run).rules,
        rejected=1,
        undelivered=bool(delivered),
    )
    row: dict[str, Any] = {
        each.name: getattr(last, each.name) for each in fields(last) if each.init
    }
    row |= {"run": add_run(tx, notice).id, "again": True, "at": notice.at}
    tx.add(ScoreRecord(**row))
    own = ScoreRecord.case_id == case_id, ScoreRecord.patient_id == patient
    tx.update(ScoreRecord, *own, **_VOIDED)
    outcomes = len(tx.rows(Diagnosis, Diagnosis.case_id == case_id))
    tx.delete(Diagnosis, Diagnosis.case_id == case_id)
    # A row with the right patient may have been rejected for using this ID.
    tx.update(InboxTableRecord, version=None)
    add_event(
        tx, StudyEvent(kind=EventKind.VOIDED, subject=case_id, reason=reason, user=actor.name)
    )
    return patient, outcomes
