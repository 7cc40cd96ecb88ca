"""Tables whose columns have types: DataFrames and Parquet files."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.cells import cell_of
from thyroflow.tasks.tables.limits import check_bytes, check_shape
from thyroflow.tasks.tables.raw_table import RawTable


def read_frame(frame: pd.DataFrame, name: str) -> RawTable:
    """Rows count from 1. A named index is a column like any other."""
    check_shape(name, *frame.shape)
    if named := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(named)
    columns = [_cells(column) for _, column in frame.items()]
    rows = [(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), 1)]
    return RawTable(name, [cell_of(header) for header in frame.columns], rows)


def read_parquet(path: Path) -> RawTable:
    from pyarrow.parquet import ParquetFile

    content = path.read_bytes()
    try:
        file = ParquetFile(pa.BufferReader(content))
        about = file.metadata
        check_shape(path.name, about.num_rows, about.num_columns)
        groups = (about.row_group(group) for group in range(about.num_row_groups))
        check_bytes(f"{path.name}, unpacked,", sum(group.total_byte_size for group in groups))
        # Otherwise a blank turns whole numbers into floats, which rounds long IDs.
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(
            f"{path.name} cannot be read as Parquet: it is damaged or in another format. "
            "Save it again."
        ) from error
    return read_frame(frame, path.name)


def _cells(column: pd.Series) -> list[str]:
    if column.dtype.kind in "iuf":
        codes, numbers = pd.factorize(column)
        texts = [*map(cell_of, numbers.to_numpy()), ""]
        return [texts[code] for code in codes.tolist()]
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if blank else cell_of(value) for value, blank in pairs]
