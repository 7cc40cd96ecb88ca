"""Finding the files of labelme, CVAT and Pascal VOC beside a table's images."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.tables.outlines import outline_of
from thyroflow.tasks.tables.paths import Locator

_FOLDERS = ("", *(f"{up}{name}/" for up in ("", "../") for name in ("annotations", "labels")))
_WAYS = (
    *(f"{folder}*{suffix}" for folder in _FOLDERS for suffix in (".json", ".xml")),
    *(f"{'../' * up}annotations.xml" for up in range(3)),
)
_MARKS = {"labelme": rb'"shapes"\s*:', "CVAT": rb"<annotations>", "Pascal VOC": rb"<annotation[ >]"}
_SAMPLE = 40


@dataclass(frozen=True)
class OutlineFiles:
    way: str
    """For `outlines` under [cohort]."""
    program: str


def outline_files(images: Sequence[str], folder: Path) -> list[OutlineFiles]:
    """Every kind that there is, starting with the one that most of the images have."""
    locator, found = Locator(folder), Counter[OutlineFiles]()
    for image in images[:: len(images) // _SAMPLE + 1]:
        for way in _WAYS:
            with suppress(CaseError, OSError):
                path = Path(locator.locate(outline_of(image, way)))
                if path.is_file() and (program := _program(path)):
                    spelt = way.replace(path.parent.name.lower() + "/", path.parent.name + "/")
                    found[OutlineFiles(spelt, program)] += 1
    return [kind for kind, _ in found.most_common()]


def _program(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(4096)
    return next((name for name, mark in _MARKS.items() if re.search(mark, start)), None)
