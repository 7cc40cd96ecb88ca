"""TOML as people type it, on Windows or in a word processor."""

import re
import tomllib
from pathlib import Path
from typing import Any

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import read_text

MAX_BYTES = 1_000_000

_TOKEN = re.compile(
    r"""
    (?P<kept> \#.* | "{3}(?s:.*?)"{3} | '{3}(?s:.*?)'{3} | '[^'\n]*' )
    | (?<!\\)"(?P<plain> (?:[^"\\\n]|\\.)* )"
    | ["“”„](?P<curly> [^"“”„\n]* )["“”]
    | [‘’](?P<single> [^‘’\n]* )[‘’']
    | (?P<space> [^\S\n\r\t ] | \u200b )
    """,
    re.VERBOSE,
)
# No setting holds a tab or a line break, so \t and \n start the names in data\table\new.csv.
_BACKSLASH = re.compile(r'(\\[\\"]|\\u[0-9a-fA-F]{4})|\\')


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no study file {path}. `thyroflow init` writes one.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path.name} has {size:,} bytes, and a study file may have {MAX_BYTES:,}. "
            "Name the .toml file that `thyroflow init` wrote."
        )
    try:
        text = "\n".join(read_text(path)[0].splitlines()).rstrip("\x1a")
    except PermissionError:
        raise InputError(f"{path.name} may not be read. Check its permissions.") from None
    try:
        return tomllib.loads(_TOKEN.sub(_as_meant, text))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        lines = text.split("\n")
        number = int(found[1]) if (found := re.match(r"line (\d+)", place)) else len(lines)
        raise InputError(
            f"{path.name} line {number}: {cause}: {lines[number - 1].strip()[:100]}\n"
            'Write each key once, as key = "text", key = 0.5, key = true or key = ["a", "b"]. '
            "A key with spaces or accents goes in quotes too, and a path is best written with /."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path.name} has brackets hundreds deep, or a number of thousands of digits."
        ) from None


def _as_meant(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "kept" | None:
            return token[0]
        case "space":
            return " "
        case kind:
            return '"' + _BACKSLASH.sub(lambda found: found[1] or r"\\", token[kind]) + '"'
