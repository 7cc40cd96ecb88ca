"""What every slide format comes down to: the same picture at several sizes, stored in tiles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from thyroflow.tasks.images.pictures import Colour, Rgb
from thyroflow.tasks.slides.box import Box

UNREADABLE = "cannot be read as a slide: it is truncated or damaged. Copy or export it again."


@dataclass(frozen=True)
class Level:
    bounds: Box
    downsample: float
    tile_width: int
    tile_height: int


def level_of(bounds: Box, base: Box, tile_width: int, tile_height: int) -> Level:
    """Scanners round a level's size, so a ratio that is whole but for that is made whole."""
    ratio = base.width / bounds.width
    whole = abs(base.width / round(ratio) - bounds.width) <= 1
    return Level(bounds, round(ratio) if whole else ratio, tile_width, tile_height)


class Pyramid(ABC):
    levels: tuple[Level, ...]
    """Finest first."""
    recorded_um_per_px: tuple[float, float] | None = None
    """(x, y) as the file has it, plausible or not."""
    coarsest_plausible_um_per_px = 9.0

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self.corrupt: set[tuple[int, Box]] = set()
        """The level and the place of each tile that `read` has had to skip."""

    @abstractmethod
    def read(self, level: int, box: Box, fill: Colour) -> Rgb:
        """A new array of a box within the level. `fill` stands where there is no picture."""

    @abstractmethod
    def close(self) -> None: ...


def middle_plane(count: int) -> tuple[int, tuple[str, ...]]:
    """The focal plane that is read, and the note that says so if there was a choice."""
    return count // 2, (f"plane {count // 2 + 1} of {count} focal planes was read",) * (count > 1)
