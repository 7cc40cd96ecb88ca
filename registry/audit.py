"""Who did what, and who looked at which case. It holds no patient's ID and no typed text."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.orm import Base, Code, now
from thyroflow.registry.scores import ScoreRecord

_ONE_LOOK = timedelta(minutes=1)
"""A case's page asks for itself again, for its picture and while it follows a run."""


class Action(StrEnum):
    SIGNED_IN = "signed_in"
    LISTED_CASES = "listed_cases"
    DOWNLOADED_CASES = "downloaded_cases"
    VIEWED_CASE = "viewed_case"
    CONFIRMED_OUTLINE = "confirmed_outline"
    REDREW_BOX = "redrew_box"
    RECORDED_DIAGNOSIS = "recorded_diagnosis"
    SCORED_CASE = "scored_case"
    STARTED_RUN = "started_run"
    APPROVED = "approved"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled_back"
    ADDED_USER = "added_user"
    CHANGED_USER = "changed_user"
    REMOVED_USER = "removed_user"
    ISSUED_TOKEN = "issued_token"


class AuditEntry(Base):
    __tablename__ = "audit"
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    user: Mapped[str] = mapped_column(index=True)
    action: Mapped[Action] = mapped_column(Code(Action))
    study: Mapped[str | None]
    score: Mapped[int | None] = mapped_column(
        sa.ForeignKey(ScoreRecord.id, ondelete="SET NULL"), index=True
    )
    """Stands for the case, until its patient is forgotten."""
    detail: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)


def record_action(
    ledger: Ledger,
    actor: Actor,
    action: Action,
    detail: str = "",
    *,
    study: str | None = None,
    score: int | None = None,
) -> None:
    same = sa.select(AuditEntry.id).filter_by(user=actor.name, action=action, score=score)
    recent = same.where(AuditEntry.at > now() - _ONE_LOOK).limit(1)
    with ledger.session(writing=True) as session:
        if action is Action.VIEWED_CASE and session.scalar(recent):
            return
        session.add(
            AuditEntry(user=actor.name, action=action, study=study, score=score, detail=detail)
        )


def audit_trail(
    ledger: Ledger, *, user: str | None, skip: int, limit: int
) -> Sequence[tuple[AuditEntry, str | None]]:
    """Newest first, each with the ID of the case that it concerns."""
    query = sa.select(AuditEntry, ScoreRecord.case_id).outerjoin(ScoreRecord)
    if user:
        query = query.where(AuditEntry.user == user)
    with ledger.session(writing=False) as session:
        rows = session.execute(query.order_by(AuditEntry.id.desc()).offset(skip).limit(limit))
        return [(entry, case_id) for entry, case_id in rows]
