"""The results of checking, extracting and tiling."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from thyroflow.flows.results import Result


class Problem(Result):
    case_id: str
    place: str
    reason: str


class Checked(Result):
    study: str
    cases: int
    patients: int
    counts: dict[str, int]
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
    outlook: str | None
    """Whether the cohort is large enough; None for new cases, or if something else stops it."""
    obstacles: tuple[str, ...] = ()
    """What would keep a version that was trained now from being promoted."""
    can_pass: bool = False
    """Whether the cohort is large enough, and nothing else is in the way."""
    trained: bool = False
    """Whether the newest version was trained on this cohort with these settings."""
    champion: int | None = None
    overlays: tuple[Path, ...]


class Extracted(Result):
    study: str
    extracted: int
    rejected: int
    features: int
    out: Path | None
    table: pd.DataFrame = Field(exclude=True, repr=False)


class TiledSlide(Result):
    slide: Path
    reason: str | None = None
    """Why it was rejected."""
    patches: int = 0
    notes: tuple[str, ...] = ()
    out: Path | None = None
    preview: Path | None = None


class Tiled(Result):
    slides: tuple[TiledSlide, ...]
