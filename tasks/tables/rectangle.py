"""A long delimited file by columns, where each line is one case and nothing is quoted."""

import io
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyarrow import csv

_LONGEST_CELL = 1000


def read_columns(
    text: str, delimiter: str, header: list[str], skipped: int, tidy: Callable[[str], str]
) -> list[list[str]] | None:
    """The cells under the first `skipped` lines, or None if any line needs a closer look.

    Equal cells are one object, which also speeds up every later pass over a column.
    """
    names = [str(position) for position in range(len(header))]
    try:
        table = csv.read_csv(
            io.BytesIO(text.rstrip("\r\n").encode(errors="replace")),
            csv.ReadOptions(use_threads=False, skip_rows=skipped, column_names=names),
            csv.ParseOptions(delimiter=delimiter, quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns: list[list[str]] = []
    for column in table.columns:
        coded = column.combine_chunks().dictionary_encode()
        written = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        distinct = list(map(tidy, written))
        # The first cell of an empty line, or of a repeated header.
        odd = not columns and ("" in distinct or header[0] in distinct)
        if odd or max(map(len, written), default=0) > _LONGEST_CELL:
            return None
        columns.append(np.array(distinct, object)[coded.indices.to_numpy()].tolist())
    return columns
