"""A case as the ledger keeps it, so that any version can read it again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from thyroflow.registry.identity import Identity
from thyroflow.tasks.scoring.feature_table import Measured


@dataclass(frozen=True)
class Record:
    place: str
    cells: Mapping[str, str]
    digests: Mapping[str, str]
    images: tuple[str, ...]
    outcome: bool | None = None
    unnamed: bool = False

    @classmethod
    def of(cls, measured: Measured) -> Self:
        case = measured.case
        cells = {**case.cells, "case_id": case.case_id, "patient_id": case.patient_id}
        return cls(case.place, cells, measured.digests, measured.images, case.outcome, case.unnamed)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "images": tuple(stored["images"])})

    def to_json(self) -> dict[str, Any]:
        return vars(self)

    @property
    def identity(self) -> Identity:
        return Identity(self.cells["patient_id"], self.images)


def identity_of(measured: Measured) -> Identity:
    return Identity(measured.case.patient_id, measured.images)
