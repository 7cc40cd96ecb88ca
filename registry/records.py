"""A case as the ledger keeps it, so that any version can read it again."""

from dataclasses import dataclass
from typing import Self

from thyroflow.registry.identity import Identity
from thyroflow.tasks.core.case import Case


@dataclass(frozen=True)
class CaseRecord:
    place: str
    cells: dict[str, str]
    digests: dict[str, str]
    images: tuple[str, ...]
    outcome: bool | None = None
    unnamed: bool = False

    @classmethod
    def of(cls, case: Case) -> Self:
        cells = {**case.cells, "case_id": case.case_id, "patient_id": case.patient_id}
        return cls(case.place, cells, dict(case.digests), case.images, case.outcome, case.unnamed)

    @property
    def identity(self) -> Identity:
        return Identity.of_cells(self.cells["patient_id"], self.images, self.cells, self.digests)
