"""Text as people type it: the same name in another case, spacing or script form."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import charset_normalizer

from thyroflow.tasks.core.errors import InputError

_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp949", "gb18030", "cp932", "cp950"),
]
_NEAR_WESTERN = frozenset({"cp1250", "cp1254", "cp1257"})
"""They turn Genève into Genčve, which looks no worse, so they lose a tie with cp1252."""
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def read_text(path: Path, words: Iterable[str] = ()) -> str:
    """UTF-8 if it can be, else the code page that spells most of the expected `words`.

    A table is mostly digits, which leaves statistics alone too little to go on.
    """
    telling = {word.casefold() for word in words if not word.isascii()}
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf
    )
    western = next((r.chaos for r in readings if "cp1252" in r.could_be_from_charset), math.inf)
    best = max(
        (reading for reading in readings if "\0" not in str(reading)),
        key=lambda reading: (
            "utf_8" in reading.could_be_from_charset,
            sum(word in str(reading).casefold() for word in telling),
            reading.chaos < western or not _NEAR_WESTERN.issuperset(reading.could_be_from_charset),
        ),
        default=None,
    )
    if best is None:
        raise InputError(f"{path.name} holds bytes that are not text. Save it again as UTF-8.")
    return str(best)


def trimmed(text: str) -> str:
    """Without the spaces around it and the invisible marks that pasting brings along."""
    return (text if text.isascii() else _INVISIBLE.sub("", text)).strip()


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", trimmed(text)).casefold().split())


@lru_cache(maxsize=2**16)
def header_key(header: str) -> str:
    """What "Patient ID" and "patient_id" have in common."""
    return re.sub(r"[ _]+|(?<=\w)-(?=\w)", "_", folded(header))


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, after a space; empty if none is near."""
    by_key = {folded(name): name for name in known}
    nearest = difflib.get_close_matches(folded(word), by_key, n=1)
    return f' Did you mean "{by_key[nearest[0]]}"?' if nearest else ""


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(items: Iterable[str], most: int = 12) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
