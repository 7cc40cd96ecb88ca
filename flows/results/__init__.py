"""What commands return. With `--json`, a command prints its result."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, extra="forbid")


class Written(Result):
    """Of a command whose whole result is a file or a folder."""

    path: Path
    notes: tuple[str, ...] = ()
