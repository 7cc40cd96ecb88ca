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
from thyroflow.registry.versions import VerdictRecord, VersionRecord, current_verdicts, overall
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
        """A sentence for wherever a version that was promoted against the gate is shown."""
        promotion = self.promotion_of(version)
        if promotion is None or promotion.reason is None:
            return None
        return f"{promotion.user} overrode the gate for version {version}: {promotion.reason}"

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
        passed = overall(current_verdicts(tx, version.number)) is Verdict.PASS
        if passed and version.number not in history.withdrawn:
            return version.number
    return None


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
        and all(
            c.verdict is not Verdict.FAIL or c.name == "champion" for c in verdict.result.checks
        )
    ]


def promote(
    tx: StudyTransaction, version: int, actor: Actor, override: str | None = None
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
    passed = overall(verdicts) is Verdict.PASS
    if not passed and override is None:
        names = ", ".join(dict.fromkeys(check.name for check in unmet))
        return f"Version {version} did not pass the gate: {names}."
    _decide(tx, DecisionKind.PROMOTION, version, version, None if passed else override, actor)
    return None


def roll_back(tx: StudyTransaction, champion: int, actor: Actor, reason: str) -> int | None:
    """Withdraw `champion` and return the version that takes its place, if any."""
    history = PromotionHistory.of(tx)
    if history.champion != champion:
        raise InputError(f"Version {champion} is no longer the champion. Nothing was withdrawn.")
    gone = history.withdrawn | {champion}
    successor = next((p.version for p in history.promotions[::-1] if p.version not in gone), None)
    _decide(tx, DecisionKind.ROLLBACK, champion, successor, reason, actor)
    return successor


def _decide(
    tx: StudyTransaction,
    kind: DecisionKind,
    version: int,
    champion: int | None,
    reason: str | None,
    actor: Actor,
) -> None:
    tx.add(
        Decision(
            kind=kind,
            version=version,
            champion=champion,
            reason=reason,
            automatic=actor.automatic,
            user=actor.name,
        )
    )
