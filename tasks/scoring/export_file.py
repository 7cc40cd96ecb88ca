"""One version as one file, for another home.

It is an uncompressed ZIP archive whose comment is the SHA-256 of all that comes before it. What
it holds is data: JSON, NumPy arrays and safetensors. Whoever reads one trusts none of it.
"""

import hashlib
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from thyroflow.tasks.core.errors import DamagedError, InputError
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.scoring.scorer import Scorer

FORMAT = 1

_LABEL = "export.json"
_MARK = b"thyroflow export, SHA-256 "
_DIGEST_LENGTH = 64
_MEMBER = re.compile(r"scorer/([a-z0-9_-]+/){0,6}(digest|[a-z0-9_-]+\.(json|npz|safetensors))")
_MOST_BYTES, _MOST_MEMBERS, _MOST_PATCH_PX = 4 << 30, 5000, 4096
_MOST_UNPACKED_BYTES = 1 << 30
"""Of the compressed arrays, all together."""

_Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*(\.[a-z0-9_-]+)?$", max_length=100)]


class Label(BaseModel, frozen=True):
    """Where a version comes from. Like MLflow's parameters, it names no patient and no path."""

    format: int = FORMAT
    study: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")
    version: int = Field(ge=1, lt=2**31)
    learner: str = Field(pattern=r"^[a-z-]{1,40}$")
    training_cases: int = Field(ge=0, lt=2**31)
    settings: dict[_Key, str] = Field(max_length=100)


@dataclass(frozen=True)
class Export:
    label: Label
    scorer: Scorer
    digest: str
    """Of the file, for sender and receiver to compare."""


def write_export(path: Path, label: Label, scorer: Scorer, *, with_rows: bool) -> str:
    """Returns the file's digest. The same version always gives the same bytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scorer.save(folder / "scorer")
        if (rows := _training_rows(folder)) and not with_rows:
            raise InputError(
                f"Version {label.version} is a support vector machine, which holds {rows:,} rows "
                "of its training data, though without IDs. Add --with-training-rows if those may "
                "leave this site, or train with another learner."
            )
        (folder / _LABEL).write_text(label.model_dump_json(indent=1), encoding="utf-8")
        with zipfile.ZipFile(path, "w") as archive:
            for file in sorted(each for each in folder.rglob("*") if each.is_file()):
                member = zipfile.ZipInfo(file.relative_to(folder).as_posix())
                archive.writestr(member, file.read_bytes())
            archive.comment = _MARK + b"0" * _DIGEST_LENGTH
    digest = _digest(path)
    with path.open("r+b") as stream:
        stream.seek(-_DIGEST_LENGTH, 2)
        stream.write(digest.encode())
    return digest


def is_export(path: Path) -> bool:
    return path.is_file() and _stated_digest(path) is not None


def read_export(path: Path) -> Export:
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    again = "Ask for a new one from thyroflow export."
    try:
        digest = _verified(path)
        with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(path) as archive:
            _unpack(archive, Path(name))
            label = Label.model_validate_json(archive.read(_LABEL))
            if label.format > FORMAT:
                raise DamagedError("a newer thyroflow wrote it")
            _check_files(Path(name))
            scorer = Scorer.load(Path(name, "scorer"))
            _check_scorer(scorer)
    except (DamagedError, InputError) as error:
        raise InputError(f"{path.name} is refused: {str(error).rstrip('.')}. {again}") from None
    except PermissionError:
        raise
    except Exception as error:  # The readers of a model fail in many ways on another's files.
        cause = f"it does not hold a model that can be read ({type(error).__name__})"
        raise InputError(f"{path.name} is refused: {cause}. {again}") from error
    return Export(label, scorer, digest)


def _digest(path: Path) -> str:
    whole, left = hashlib.sha256(), path.stat().st_size - _DIGEST_LENGTH
    with path.open("rb") as stream:
        while block := stream.read(min(left, 1 << 20)):
            whole.update(block)
            left -= len(block)
    return whole.hexdigest()


def _stated_digest(path: Path) -> bytes | None:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - len(_MARK) - _DIGEST_LENGTH, 0))
        return stream.read() if stream.read(len(_MARK)) == _MARK else None


def _verified(path: Path) -> str:
    if path.stat().st_size > _MOST_BYTES:
        raise DamagedError(f"it is larger than {_MOST_BYTES >> 30} GB")
    if (stated := _stated_digest(path)) is None:
        raise DamagedError("it is not an export of thyroflow, or was cut short or packed anew")
    if stated != (digest := _digest(path)).encode():
        raise DamagedError("it was altered after it was exported")
    return digest


def _unpack(archive: zipfile.ZipFile, folder: Path) -> None:
    members = archive.infolist()
    names = [member.filename for member in members]
    if not all(name == _LABEL or _MEMBER.fullmatch(name) for name in names):
        raise DamagedError("it holds a file that is no part of a model")
    # Members may overlap in the archive, so being uncompressed does not bound their sum.
    if (
        len(set(names)) < len(names)
        or len(names) > _MOST_MEMBERS
        or any(member.compress_type != zipfile.ZIP_STORED for member in members)
        or sum(member.file_size for member in members) > archive.start_dir
    ):
        raise DamagedError("it is not packed as thyroflow packs a model")
    archive.extractall(folder)


def _arrays(folder: Path) -> Iterator[np.lib.npyio.NpzFile]:
    for file in folder.rglob("*.npz"):
        with np.load(file, allow_pickle=False) as stored:
            yield stored


def _training_rows(folder: Path) -> int:
    """From what is saved, so that no kind of model can hold a support vector unnoticed."""
    return sum(len(stored["vectors"]) for stored in _arrays(folder) if "vectors" in stored)


def _check_files(folder: Path) -> None:
    """Refuse what would import a module, take all memory or never end, once it is loaded."""
    if json.loads((folder / "scorer/recipe.json").read_bytes())["method"] not in NAMES:
        raise DamagedError("its method is none of thyroflow's")
    unpacked = 0
    for file in folder.rglob("*.npz"):
        with zipfile.ZipFile(file) as arrays:
            unpacked += sum(member.file_size for member in arrays.infolist())
    stated = (json.loads(file.read_bytes()) for file in folder.rglob("networks.json"))
    if unpacked > _MOST_UNPACKED_BYTES or any(n["patch_px"] > _MOST_PATCH_PX for n in stated):
        raise DamagedError("its model is larger than any that thyroflow trains")
    for stored in _arrays(folder):
        if "roots" in stored:
            (forks,) = np.nonzero(stored["term"] >= 0)
            if not all((stored[side][forks] > forks).all() for side in ("left", "right")):
                raise DamagedError("one of its trees runs in a circle")


def _check_scorer(scorer: Scorer) -> None:
    """The gate judges risks. It would not notice a threshold that is no risk."""
    thresholds = scorer.manifest.thresholds
    strata = (thresholds.strata or {}).values()
    points = [*thresholds.overall, *(point for each in strata for point in each.points)]
    if not thresholds.overall or not all(0 <= p.threshold <= np.nextafter(1, 2) for p in points):
        raise DamagedError("its thresholds are not risks")
    if scorer.manifest.extractor_revision > scorer.extractor.revision:
        raise DamagedError("a newer thyroflow measured its features")
