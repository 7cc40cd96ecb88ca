"""Tables whose columns have types: DataFrames and Parquet files."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.cells import cell_of
from thyroflow.tasks.tables.limits import check_bytes, check_shape, check_spread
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
        about = ParquetFile(pa.BufferReader(content)).metadata
        check_shape(path.name, about.num_rows, about.num_columns)
        groups = [about.row_group(group) for group in range(about.num_row_groups)]
        check_bytes(f"{path.name}, unpacked,", sum(group.total_byte_size for group in groups))
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        check_spread(
            path.name, 0, sum(chunk.num_values for chunk in chunks)
        )  # A cell may be a list.
        # As dictionaries, or a long text would be copied into every row that has it.
        leaves = [about.schema.column(at).path for at in range(about.num_columns)]
        file = ParquetFile(pa.BufferReader(content), read_dictionary=leaves)
        # Otherwise a blank turns whole numbers into floats, which rounds long IDs.
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        if not content.startswith(b"PAR"):
            cause = "it is in another format, whatever its name says"
        elif isinstance(error, pa.ArrowNotImplementedError) or content.endswith(b"PARE"):
            cause = "it is encrypted, or uses a type or compression that is not supported"
        else:
            cause = "it is damaged"
        raise InputError(
            f"{path.name} cannot be read as Parquet: {cause}. Save it again."
        ) from error
    return read_frame(frame, path.name)


def _cells(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        texts = [*_cells(column.cat.categories.to_series()), ""]
        return [texts[code] for code in column.cat.codes.tolist()]
    if column.dtype.kind in "iuf":
        codes, numbers = pd.factorize(column)
        texts = [*map(cell_of, numbers.to_numpy()), ""]
        return [texts[code] for code in codes.tolist()]
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return ["" if blank else cell_of(value) for value, blank in pairs]
