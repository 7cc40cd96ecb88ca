"""From extracted cases to the tables that models take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Dataset, Floats, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.feature_values import matrix, names_in
from thyroflow.tasks.tables.schema import TableSchema


def columns_read(schema: TableSchema, extractor: Extractor) -> tuple[str, ...]:
    """All that a case's output row depends on."""
    return ("patient_id", *schema.needed, *(column.name for column in extractor.columns()))


def feature_names(cases: Sequence[Case]) -> tuple[str, ...]:
    return names_in(case.features.values for case in cases)


def feature_table(values: Sequence[Mapping[str, object]], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(matrix(values, names), columns=list(names))


@dataclass(frozen=True)
class ImageMeasures:
    """All that is known of each case's images, whether or not the model reads it."""

    table: pd.DataFrame
    sizes: Floats
    """How much was measured: an area, a volume or a count. 1 where the method has no such size."""

    @classmethod
    def of(
        cls, cases: Sequence[Case], features: Sequence[str], size: str, embedding: Floats | None
    ) -> Self:
        """`size` is part of a feature's name. A network's embedding stands in for the features."""
        table = feature_table([case.features.values for case in cases], sorted(features))
        names = [name for name in table.columns if size and size in name]
        sizes = table[names].mean(axis=1).fillna(1).to_numpy(float)
        return cls(
            table if embedding is None else pd.DataFrame(embedding).rename(columns=str), sizes
        )


def covariate_table(values: Sequence[Mapping[str, object]], schema: TableSchema) -> pd.DataFrame:
    columns = {
        name: pd.Series(
            [row.get(name) for row in values],
            dtype="str" if name in schema.categorical else np.float64,
        )
        for name in (*schema.covariates, *schema.added)
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(values)))


def dataset(cases: Sequence[Case], schema: TableSchema, features: Sequence[str]) -> Dataset:
    covariates = covariate_table([case.values for case in cases], schema)
    if clash := set(features).intersection(covariates.columns):
        raise InputError(
            f"The covariate {min(clash)} has the name of an extracted feature. Rename the column."
        )
    measured = feature_table([case.features.values for case in cases], features)
    strata = [case.stratum for case in cases]
    arrays = tuple(case.features.arrays for case in cases)
    return Dataset(
        table=pd.concat([covariates, measured], axis=1),
        covariates=tuple(schema.covariates),
        features=tuple(features),
        arrays=arrays if any(arrays) else None,
        strata=np.array([stratum or "" for stratum in strata]) if any(strata) else None,
        grades=schema.ordinal,
    )


def labelled(
    cases: Sequence[Case], patients: Sequence[int], schema: TableSchema, features: Sequence[str]
) -> Labelled:
    readers = sorted({reader for case in cases for reader in case.features.replicates})
    groups = [case.group for case in cases]
    return Labelled(
        data=dataset(cases, schema, features),
        outcome=np.array([case.outcome for case in cases], dtype=bool),
        patients=np.array(patients, dtype=np.int64),
        replicates={
            reader: feature_table([c.features.replicates.get(reader, {}) for c in cases], features)
            for reader in readers
        },
        groups=np.array([group or "" for group in groups]) if any(groups) else None,
    )
