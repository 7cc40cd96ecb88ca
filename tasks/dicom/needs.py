"""What a study's method takes from an examination."""

from dataclasses import dataclass
from typing import Self

from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.radiomics.extractor import CtRadiomics
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

ULTRASOUND = "US"
MASKS = ("SEG", "RTSTRUCT")
VOLUMES = ("CT", "MR")


@dataclass(frozen=True)
class ImageNeeds:
    modality: str
    phases: tuple[str, ...] = ()

    @classmethod
    def of(cls, extractor: Extractor) -> Self | None:
        if isinstance(extractor, CtRadiomics):
            return cls(extractor.modality, extractor.phases)
        return cls(ULTRASOUND) if isinstance(extractor, UltrasoundRadiomics) else None

    @property
    def prefixes(self) -> dict[str, str]:
        """Of each phase's columns. A study without phases has one, with no name."""
        return {phase: f"{phase}_" for phase in self.phases} or {"": ""}

    def takes(self, modality: str) -> bool:
        return modality == self.modality or (modality in MASKS and self.modality in VOLUMES)
