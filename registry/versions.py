"""Each version's record: what it was trained on, and its verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thyroflow.registry import schema
from thyroflow.registry.identity import Mark
from thyroflow.registry.ledger import Book, Row
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.verdict import GateResult, Verdict

_VERDICT_COLUMNS = [column for column in schema.verdicts.c if column.name != "cases"]


@dataclass(frozen=True)
class Standing:
    """A version's verdict on one cohort."""

    row: Row
    judgement: GateResult

    @property
    def on_holdout(self) -> bool:
        return self.row.source is None


def find_version(book: Book, number: int | None) -> Row:
    """That version, or by default the newest."""
    newest = book.last(schema.versions)
    if newest is None:
        raise InputError(f"{book.study} has no version yet. Run thyroflow train.")
    if number is None:
        return newest
    version = book.last(schema.versions, schema.versions.c.number == number)
    if version is None:
        raise InputError(f"{book.study} has no version {number}; its newest is {newest.number}.")
    return version


def record_trained(book: Book, version: int, marks: Collection[Mark]) -> None:
    rows = [{"version": version, "kind": kind, "key": key} for kind, key in marks]
    book.add_all(schema.trained, rows)


def trained_on(book: Book, *versions: int) -> set[Mark]:
    rows = book.all(book.select(schema.trained, schema.trained.c.version.in_(versions)))
    return {(row.kind, row.key) for row in rows}


def all_verdicts(book: Book, version: int | None = None) -> list[Standing]:
    """Oldest first, including those that a later one on the same cohort replaced."""
    query = book.select(schema.verdicts).with_only_columns(*_VERDICT_COLUMNS)
    if version is not None:
        query = query.where(schema.verdicts.c.version == version)
    return [
        Standing(row, GateResult.model_validate(row.judgement))
        for row in book.all(query.order_by(schema.verdicts.c.id))
    ]


def standing_verdicts(book: Book, version: int) -> list[Standing]:
    """The latest verdict on each cohort."""
    return list({verdict.row.cohort: verdict for verdict in all_verdicts(book, version)}.values())


def overall(verdicts: Sequence[Standing]) -> Verdict:
    """One pass is enough, unless the version fails anywhere."""
    found = {verdict.judgement.verdict for verdict in verdicts}
    if Verdict.FAIL in found:
        return Verdict.FAIL
    return Verdict.PASS if Verdict.PASS in found else Verdict.INSUFFICIENT


def looks(book: Book, version: int, cohort: str, *, holdout: bool) -> int:
    """How many versions have been tried on a cohort, this one included."""
    tried = {
        verdict.row.version
        for verdict in all_verdicts(book)
        if (verdict.on_holdout if holdout else verdict.row.cohort == cohort)
    }
    return len(tried | {version})


def deciding_verdict(book: Book, version: int) -> Standing:
    """The latest of the verdicts that make the version's overall one."""
    verdicts = standing_verdicts(book, version)
    return [each for each in verdicts if each.judgement.verdict is overall(verdicts)][-1]
