"""Every figure as SVG and CSV, and every table as CSV, beside their page."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from thyroflow.tasks.report.sections import Figure, Section, Table
from thyroflow.tasks.tables.output import write_table


def write_figures_and_tables(folder: Path, sections: Sequence[Section]) -> None:
    """A table's file is named after its section."""
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Figure):
                file = _free_name(folder / "figures", block.name)
                file.with_suffix(".svg").write_text(block.svg, encoding="utf-8")
                _write(block.numbers, file)
            elif isinstance(block, Table):
                _write(block, _free_name(folder / "tables", section.title))


def _free_name(folder: Path, name: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # A name may hold a stratum or a candidate, which users spell.
    stem = re.sub(r"\W+", "-", name.lower())[:50].strip("-") or "unnamed"
    file, number = folder / f"{stem}.csv", 1
    while file.exists():
        file = folder / f"{stem}-{(number := number + 1)}.csv"
    return file


def _write(table: Table, file: Path) -> None:
    # A page breaks some cells in two to keep a table narrow.
    rows = [[c.replace("\n", " ") if isinstance(c, str) else c for c in row] for row in table.rows]
    write_table(pd.DataFrame(rows, columns=list(table.header), dtype=object), file, ".csv")
