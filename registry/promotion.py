"""Who is champion and who is challenger. The ledger's decisions settle it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, StudyRow, now
from thyroflow.registry.standing import objections, same_model
from thyroflow.registry.versions import (
    TrainedBy,
    VerdictRecord,
    VersionRecord,
    all_verdicts,
    current_verdicts,
    find_version,
)
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.verdict import Verdict

NEVER_OVERRIDDEN = ("independence", "replay")


class DecisionKind(StrEnum):
    PROMOTION = "promotion"
    ROLLBACK = "rollback"


class Decision(StudyRow):
    __tablename__ = "decisions"
    __table_args__ = (Index("ix_decisions_study", "study"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    kind: Mapped[DecisionKind] = mapped_column(Code(DecisionKind))
    version: Mapped[int]
    champion: Mapped[int | None]
    """After the decision."""
    reason: Mapped[str | None]
    """A promotion has one only if it overrode the gate."""
    automatic: Mapped[bool]
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)
    note: Mapped[str | None] = mapped_column(default=None)
    """What a person said of a promotion that needed no override."""


class Approval(StudyRow):
    """One person's consent to a promotion that takes two. It lapses with the next decision."""

    __tablename__ = "approvals"
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    version: Mapped[int]
    reason: Mapped[str | None]
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)


@dataclass(frozen=True)
class PromotionHistory:
    study: str
    decisions: Sequence[Decision]
    """Oldest first."""

    @classmethod
    def of(cls, tx: StudyTransaction) -> Self:
        return cls(tx.study, tx.rows(Decision))

    @property
    def champion(self) -> int | None:
        return self.decisions[-1].champion if self.decisions else None

    @property
    def promotions(self) -> list[Decision]:
        return [each for each in self.decisions if each.kind is DecisionKind.PROMOTION]

    @property
    def withdrawn(self) -> frozenset[int]:
        return frozenset(d.version for d in self.decisions if d.kind is DecisionKind.ROLLBACK)

    @property
    def paused(self) -> bool:
        """Whether `auto_promote` waits for a person, as it does after a rollback."""
        return bool(self.decisions) and self.decisions[-1].kind is DecisionKind.ROLLBACK

    def promotion_of(self, version: int | None) -> Decision | None:
        return next((each for each in reversed(self.promotions) if each.version == version), None)

    def override_of(self, version: int | None) -> str | None:
        """A sentence on a promotion against the gate. It quotes the typed reason, so no file,
        alert or server may get it: they get `overridden`."""
        promotion = self.promotion_of(version)
        if promotion is None or promotion.reason is None:
            return None
        return f"{promotion.user} overrode the gate for version {version}: {promotion.reason}"

    def overridden(self, version: int | None) -> str | None:
        if not (self.override_of(version) and (promotion := self.promotion_of(version))):
            return None
        return f"{promotion.user} overrode the gate for version {version}; history has the reason."

    def require_champion(self) -> int:
        if self.champion is None:
            raise InputError(f"{self.study} has no champion. Run thyroflow train --promote.")
        return self.champion

    def refuse_withdrawn(self, version: int) -> None:
        if version in self.withdrawn:
            raise InputError(f"Version {version} was withdrawn for good. Train a new version.")


def challenger(tx: StudyTransaction) -> int | None:
    """The newest version after the champion that passed the gate."""
    history = PromotionHistory.of(tx)
    for version in reversed(tx.rows(VersionRecord, VersionRecord.number > (history.champion or 0))):
        if version.number not in history.withdrawn and not objection(tx, version.number):
            return version.number
    return None


def objection(tx: StudyTransaction, version: int) -> str | None:
    """Why a version needs an override, if it does."""
    return next(objections(tx, version, PromotionHistory.of(tx).withdrawn), None)


def stale_verdicts(tx: StudyTransaction, version: int) -> list[VerdictRecord]:
    """Verdicts that were reached against another champion than today's, and could change.

    A failure that has nothing to do with the champion stands.
    """
    champion = PromotionHistory.of(tx).champion
    return [
        verdict
        for verdict in current_verdicts(tx, version)
        if champion != version
        and verdict.champion != champion
        and verdict.failed in ([], ["champion"])
    ]


def all_approvals(tx: StudyTransaction) -> Sequence[Approval]:
    return tx.rows(Approval)


def approvers(tx: StudyTransaction, version: int) -> list[str]:
    """The people whose approval of a version still counts."""
    last = tx.last(Decision)
    rows = tx.rows(Approval, Approval.version == version)
    return [row.user for row in rows if last is None or row.at > last.at]


def promote(
    tx: StudyTransaction,
    version: int,
    actor: Actor,
    override: str | None = None,
    *,
    note: str | None = None,
    approvals: int = 1,
) -> str | None:
    """Make a version the champion, or say why not.

    The verdicts name the champion that they were reached against, and this runs under the
    study's lock, so of two promotions at once only the first finds its evidence current.
    """
    history = PromotionHistory.of(tx)
    history.refuse_withdrawn(version)
    if history.champion == version:
        return None
    if history.paused and actor.automatic:
        return "auto_promote is paused since the last rollback, until a person promotes."
    if stale_verdicts(tx, version):
        return "Another version became the champion meanwhile. Promote again to compare with it."
    verdicts = current_verdicts(tx, version)
    unmet = [c for v in verdicts for c in v.result.checks if c.verdict is not Verdict.PASS]
    if final := [check for check in unmet if check.name in NEVER_OVERRIDDEN]:
        return f"The {final[0].name} check cannot be overridden. {final[0].detail}"
    imported = find_version(tx, version).cause is TrainedBy.IMPORT
    if imported and not any(verdict.result.cases for verdict in verdicts):
        return f"Version {version} was imported. Run thyroflow validate STUDY --cases TABLE first."
    against = objection(tx, version)
    if against and override is None:
        return against
    # Another study file, or an edit made to get round the rule, cannot lower it for this version.
    needed = max(approvals, *(v.limits.get("approvals", 1) for v in all_verdicts(tx, version)))
    if needed > 1 and (waiting := _approve(tx, version, actor, override or note, needed)):
        return waiting
    tx.add(
        Decision(
            kind=DecisionKind.PROMOTION,
            version=version,
            champion=version,
            reason=override if against else None,
            note=note or (None if against else override),
            automatic=actor.automatic,
            user=actor.name,
        )
    )
    return None


def _approve(
    tx: StudyTransaction, version: int, actor: Actor, reason: str | None, needed: int
) -> str | None:
    """Returns what the promotion still waits for."""
    if actor.is_person and actor.name not in approvers(tx, version):
        tx.add(Approval(version=version, reason=reason, user=actor.name))
    people = approvers(tx, version)
    if len(people) >= needed:
        return None
    so_far = f"{people[0]} has approved it, and another person" if people else "each"
    return f"It takes {needed} people to promote version {version}: {so_far} must run promote."


def roll_back(tx: StudyTransaction, champion: int, actor: Actor, reason: str) -> int | None:
    """Withdraw `champion` and return the version that takes its place, if any.

    Former champions that are the same model go with it. One that has failed since is passed over.
    """
    history = PromotionHistory.of(tx)
    if history.champion != champion:
        raise InputError(f"Version {champion} is no longer the champion. Nothing was withdrawn.")
    former = list(dict.fromkeys(p.version for p in reversed(history.promotions)))
    twins = same_model(tx, champion).intersection(former) - history.withdrawn
    gone = history.withdrawn | twins | {champion}
    successor = next((n for n in former if n not in gone and _may_return(tx, history, n)), None)
    for version in (*sorted(twins), champion):
        tx.add(
            Decision(
                kind=DecisionKind.ROLLBACK,
                version=version,
                champion=successor,
                reason=reason,
                automatic=actor.automatic,
                user=actor.name,
            )
        )
    return successor


def _may_return(tx: StudyTransaction, history: PromotionHistory, version: int) -> bool:
    """An override answers only for the failures that were known to whoever gave it."""
    promotion = history.promotion_of(version)
    return promotion is not None and not any(
        verdict.at > promotion.at and verdict.failed not in ([], ["champion"])
        for each in (version, *same_model(tx, version))
        for verdict in current_verdicts(tx, each)
    )
