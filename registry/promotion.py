"""Who is champion and who is challenger. The ledger's decisions settle it."""

from collections.abc import Sequence
from dataclasses import dataclass

from thyroflow.registry import schema
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.versions import Standing, overall, standing_verdicts
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.verdict import Verdict

PROMOTION = "promotion"
ROLLBACK = "rollback"
NEVER_OVERRIDDEN = ("independence", "replay")


@dataclass(frozen=True)
class Reign:
    """What a study's decisions, oldest first, add up to."""

    decisions: Sequence[Row]

    @classmethod
    def of(cls, book: Book) -> "Reign":
        return cls(book.rows(schema.decisions))

    @property
    def champion(self) -> int | None:
        return self.decisions[-1].champion if self.decisions else None

    @property
    def withdrawn(self) -> frozenset[int]:
        return frozenset(row.version for row in self.decisions if row.kind == ROLLBACK)

    @property
    def paused(self) -> bool:
        """Whether `auto_promote` waits for a person, as it does after a rollback."""
        return bool(self.decisions) and self.decisions[-1].kind == ROLLBACK

    def promotion_of(self, version: int | None) -> Row | None:
        found = [row for row in self.decisions if (row.kind, row.version) == (PROMOTION, version)]
        return found[-1] if found else None

    def override_of(self, version: int | None) -> str | None:
        """A sentence for wherever a version that was promoted against the gate is shown."""
        promotion = self.promotion_of(version)
        if promotion is None or promotion.reason is None:
            return None
        return f"{promotion.user} overrode the gate for version {version}: {promotion.reason}"

    def require_champion(self, study: str) -> int:
        if self.champion is None:
            raise InputError(f"{study} has no champion. Run thyroflow train --promote.")
        return self.champion

    def refuse_withdrawn(self, version: int) -> None:
        if version in self.withdrawn:
            raise InputError(f"Version {version} was withdrawn for good. Train a new version.")


def challenger(book: Book) -> int | None:
    reign = Reign.of(book)
    newer = book.rows(schema.versions, schema.versions.c.number > (reign.champion or 0))
    for version in reversed(newer):
        passed = overall(standing_verdicts(book, version.number)) is Verdict.PASS
        if passed and version.number not in reign.withdrawn:
            return int(version.number)
    return None


def stale_verdicts(book: Book, version: int) -> list[Standing]:
    """Verdicts that were reached against another champion than today's, and could change.

    A failure that has nothing to do with the champion stands.
    """
    champion = Reign.of(book).champion
    return [
        verdict
        for verdict in standing_verdicts(book, version)
        if verdict.row.champion != champion
        and all(
            c.verdict is not Verdict.FAIL or c.name == "champion" for c in verdict.judgement.checks
        )
    ]


def promote(book: Book, version: int, override: str | None = None, *, person: bool) -> str | None:
    """Make a version the champion, or say why not.

    The verdicts name the champion that they were reached against, and this runs under the
    study's lock, so of two promotions at once only the first finds its evidence current.
    """
    reign = Reign.of(book)
    reign.refuse_withdrawn(version)
    if reign.champion == version:
        return None
    if reign.paused and not person:
        return "auto_promote is paused since the last rollback, until a person promotes."
    if stale_verdicts(book, version):
        return "Another version became the champion meanwhile. Promote again to compare with it."
    verdicts = standing_verdicts(book, version)
    unmet = [c for v in verdicts for c in v.judgement.checks if c.verdict is not Verdict.PASS]
    if not verdicts:
        return f"Version {version} has no verdict."
    if final := [check for check in unmet if check.name in NEVER_OVERRIDDEN]:
        return f"The {final[0].name} check cannot be overridden. {final[0].detail}"
    passed = overall(verdicts) is Verdict.PASS
    if not passed and override is None:
        names = ", ".join(dict.fromkeys(check.name for check in unmet))
        return f"Version {version} did not pass the gate: {names}."
    reason = None if passed else override
    book.add(
        schema.decisions,
        kind=PROMOTION,
        version=version,
        champion=version,
        reason=reason,
        automatic=not person,
    )
    return None


def roll_back(book: Book, champion: int, reason: str) -> int | None:
    """Withdraw `champion` and return the version that takes its place, if any."""
    reign = Reign.of(book)
    if reign.champion != champion:
        raise InputError(f"Version {champion} is no longer the champion. Nothing was withdrawn.")
    gone = reign.withdrawn | {champion}
    earlier = [r.version for r in reign.decisions if r.kind == PROMOTION and r.version not in gone]
    successor: int | None = earlier[-1] if earlier else None
    book.add(schema.decisions, kind=ROLLBACK, version=champion, champion=successor, reason=reason)
    return successor
