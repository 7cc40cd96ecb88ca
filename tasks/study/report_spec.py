"""The keys under `[report]`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.tables.options import Name, Strata


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


class ReportSpec(Options):
    """Nothing here changes a model, a threshold or a verdict."""

    compare: dict[str, Name] = Field(default_factory=dict)
    """Columns to set beside the model, each with its lowest positive value: { tirads = 4 }."""
    subgroups: Annotated[tuple[Strata, ...], BeforeValidator(_listed)] = ()
    """Columns to break the results down by, as in ["sex", { column = "age", cuts = [55] }]."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.compare, *(each.column for each in self.subgroups))))
