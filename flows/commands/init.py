"""Write a commented study file, filled in from a table's columns."""

from pathlib import Path

from thyroflow.flows.context import Location
from thyroflow.flows.results import Written
from thyroflow.infra.storage import atomic_write
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.study.template import propose_study


def init(method: str, table: Location | None = None, *, out: Location = "study.toml") -> Written:
    """Write a commented study file for a method, filled in from the columns of `table`."""
    path = Path(out).absolute()
    if path.exists():
        raise InputError(f"{path} exists, and is left as it is. Give --out another name.")
    text = propose_study(method, None if table is None else Path(table).absolute(), path)
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return Written(path=path)
