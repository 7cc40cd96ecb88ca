"""The CT extractor. Each phase is a part."""

import math
from collections.abc import Sequence
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Overlay, Part
from thyroflow.tasks.radiomics.names import volume_names
from thyroflow.tasks.radiomics.options import RadiomicsOptions

READERS = ("repeat", "second")


class CtRadiomics(Extractor, RadiomicsOptions):
    cache_name = "CtRadiomics"
    revision = 2
    always_keyed = (
        "phases",
        "region",
        "label",
        "resample_mm",
        "normalise",
        "bin_width",
        "bin_count",
        "filters",
    )

    phases: tuple[Annotated[str, Field(pattern=r"^\w([\w -]*\w)?$")], ...] = ()
    """Names of the phases, each with the columns <phase>_image and <phase>_mask."""

    @field_validator("phases")
    @classmethod
    def _distinct(cls, phases: tuple[str, ...]) -> tuple[str, ...]:
        names = [
            f"{phase}{reader}".casefold()
            for phase in phases
            for reader in ("", "_repeat", "_second")
        ]
        if len(set(names)) < len(names):
            raise ValueError("two phases would share a column; give each its own name")
        return phases

    @property
    def _prefixes(self) -> list[str]:
        return [f"{phase}_" for phase in self.phases] or [""]

    def columns(self) -> tuple[Column, ...]:
        return tuple(
            column
            for prefix in self._prefixes
            for column in (
                Column(f"{prefix}image", "image"),
                Column(f"{prefix}mask", "mask"),
                Column(f"{prefix}series", "text", required=False),
                *(
                    Column(f"{prefix}{reader}_mask", "mask", required=False, training_only=True)
                    for reader in READERS
                ),
            )
        )

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.images.scans import companions

        return companions(path)

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        if len(self.phases) > 1:
            self._check_patient(inputs)
        return [(prefix,) for prefix in self._prefixes]

    def _check_patient(self, inputs: Inputs) -> None:
        """Only DICOM names one, and of that only the headers are read."""
        from thyroflow.tasks.images.scans import is_series
        from thyroflow.tasks.radiomics.phase import Phase

        named = [each for each in self._prefixes if is_series(inputs.files[f"{each}image"])]
        if len(named) > 1:
            for first, second in combinations((Phase.read(self, inputs, p) for p in named), 2):
                second.check_patient(first)

    def measure(self, inputs: Inputs, part: Part) -> Features:
        from thyroflow.tasks.radiomics.phase import Phase

        prefix = str(part[0])
        phase = Phase.read(self, inputs, prefix)
        names = volume_names(prefix, self.filters)
        measured, notes = {}, []
        for reader, column in _mask_columns(inputs, prefix).items():
            mask = phase.mask(column)
            measured[reader] = dict(zip(names, phase.measure(mask), strict=True))
            if mask.regridded:
                notes.append(f"{column} was drawn on another grid, and was moved to the image's")
        return Features(measured.pop(""), measured, notes=tuple(notes))

    def combine(self, parts: Sequence[Features]) -> Features:
        if len(parts) == 1:
            return parts[0]
        return Features(
            {name: value for part in parts for name, value in part.values.items()},
            {
                reader: {
                    name: part.replicates.get(reader, {}).get(name, math.nan)
                    for part in parts
                    for name in part.values
                }
                for reader in READERS
                if any(reader in part.replicates for part in parts)
            },
            notes=tuple(note for part in parts for note in part.notes),
        )

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        from thyroflow.tasks.radiomics.phase import Phase

        overlays: list[Overlay] = []
        for prefix in self._prefixes:
            phase = Phase.read(self, inputs, prefix)
            overlays += map(phase.draw, _mask_columns(inputs, prefix).values())
        return overlays


def _mask_columns(inputs: Inputs, prefix: str) -> dict[str, str]:
    """The filled ones, by reader; the mask that models see is under ""."""
    others = {reader: f"{prefix}{reader}_mask" for reader in READERS}
    filled = {reader: column for reader, column in others.items() if column in inputs.files}
    return {"": f"{prefix}mask", **filled}


def extract_features(
    image: str | PathLike[str],
    mask: str | PathLike[str],
    *,
    series: str | int | None = None,
    **options: Any,
) -> dict[str, float]:
    """The features of a scan under a mask, by PyRadiomics' names.

    `options` are the keys of `[features]` but `phases`, and `series` chooses among several in a
    DICOM folder. Raises `CaseError` for a bad file and `ValueError` for a bad option.
    """
    if "phases" in options:
        raise ValueError("extract_features measures one phase; call it once for each")
    texts = {} if series is None else {"series": str(series)}
    inputs = Inputs({"image": Path(image), "mask": Path(mask)}, texts=texts)
    return dict(CtRadiomics(**options).extract(inputs).values)
