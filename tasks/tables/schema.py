"""How the cohort was read, kept with each version so that later tables are read the same way."""

from collections.abc import Collection, Iterable
from typing import Self

from pydantic import Field

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.tables.dates import Order
from thyroflow.tasks.tables.numerals import Mark
from thyroflow.tasks.tables.options import Eligible, Range, Strata


class TableSchema(Options):
    """It goes to MLflow, so it holds no path and no patient's ID."""

    outcome: str
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    columns: dict[str, str] = Field(default_factory=dict)
    """The table's header for a name, where they differ."""
    one_case_per_patient: bool = False
    covariates: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    """What the learner needs in `Case.values` besides the covariates."""
    categorical: tuple[str, ...] = ()
    """Those of `covariates` and `added` that are text. The others are numbers."""
    spellings: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The labels of each column that is read as categories."""
    ordinal: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Those of `categorical` that are graded, each with its labels from the lowest risk up."""
    ratios: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    logs: dict[str, str] = Field(default_factory=dict)
    """The column or ratio that each logarithm among the inputs is taken of."""
    missing: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Codes that stand for a blank, by a column's name or a pattern of names."""
    units: dict[str, str] = Field(default_factory=dict)
    """Of the number columns whose cells, or row of units, gave one in the cohort."""
    outlines: str | None = None
    """Where a case's mask lies from its image's folder, with * for the image's name."""
    eligible: dict[str, Eligible] = Field(default_factory=dict)
    strata: Strata | None = None
    groups: str | None = None
    holdout_date: str | None = None
    holdout_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Mark | None = None
    usual_decimal: Mark | None = None
    """The mark that the cohort showed, for a later table too short to show its own."""
    dates: Order | None = None

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that every table must have, besides IDs and the extractor's."""
        return self._sources(self._read)

    @property
    def numeric(self) -> tuple[str, ...]:
        """Those of `needed` that are read as numbers."""
        inputs = (name for name in (*self.covariates, *self.added) if name not in self.categorical)
        ranges = (name for name, rule in self.eligible.items() if isinstance(rule, Range))
        cut = (self.strata.column,) if self.strata and self.strata.cuts else ()
        return self._sources((*inputs, *ranges, *cut))

    def _sources(self, names: Iterable[str]) -> tuple[str, ...]:
        plain = (self.logs.get(name, name) for name in names)
        return tuple(dict.fromkeys(each for n in plain for each in self.ratios.get(n, (n,))))

    @property
    def _read(self) -> tuple[str, ...]:
        strata = (self.strata.column,) if self.strata else ()
        return (*self.covariates, *self.added, *self.eligible, *strata)

    def for_scoring(self, inputs: Collection[str]) -> Self:
        """Without what only training reads, for a model that reads `inputs`."""
        inputs = set(inputs)
        narrow = self.model_copy(
            update={
                key: tuple(name for name in getattr(self, key) if name in inputs)
                for key in ("covariates", "added", "categorical")
            }
            | dict.fromkeys(("groups", "holdout_date", "holdout_column"))
        )
        read = {*narrow._read, *(self.logs[name] for name in narrow._read if name in self.logs)}
        return narrow.model_copy(
            update={
                key: {name: value for name, value in getattr(self, key).items() if name in read}
                for key in ("spellings", "ratios", "logs")
            }
            | {"ordinal": {name: self.ordinal[name] for name in self.ordinal if name in inputs}}
        )
