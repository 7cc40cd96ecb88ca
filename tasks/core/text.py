"""Text as people type it: the same name in another case, spacing or script form."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from bs4.dammit import UnicodeDammit

from thyroflow.tasks.core.errors import InputError

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and the code page that it was read with if the file is not Unicode."""
    content = path.read_bytes() or b"\n"  # The library takes an empty file for a damaged one.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", encoding or "cp1252"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{path.name} holds bytes that are not text. Save it again as UTF-8.")
    return text, None if used.startswith("utf") else used


def trimmed(text: str) -> str:
    """Without the spaces around it and the invisible marks that pasting brings along."""
    return (text if text.isascii() else _INVISIBLE.sub("", text)).strip()


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", trimmed(text)).casefold().split())


@lru_cache(maxsize=2**16)
def header_key(header: str) -> str:
    """What "Patient ID" and "patient_id" have in common."""
    return re.sub(r"[ _]+|(?<=\w)-(?=\w)", "_", folded(header))


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The headers that fit a pattern with * and ?."""
    # Brackets in a header such as "size [mm]" mean themselves.
    glob = header_key(pattern).replace("[", "[[]")
    return [name for name in names if fnmatchcase(header_key(name), glob)]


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
