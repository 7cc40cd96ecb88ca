"""Searching a home for a marked ID, also where it is compressed."""

import sqlite3
import zlib
from contextlib import closing, suppress


def holders(folder, mark):
    """The files under `folder` that hold `mark`, in their names, their bytes or their rows."""
    wanted, found = mark.lower().encode(), []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with suppress(FileNotFoundError):
            content = path.name.encode() + path.read_bytes()
            if path.name == "ledger.db":
                content += b"".join([*_cells(path), *_streams(content)])
            if wanted in content.lower():
                found.append(str(path.relative_to(folder)))
    return found


def _cells(database):
    with closing(sqlite3.connect(database)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            for row in connection.execute(f'SELECT * FROM "{table}"'):
                for cell in row:
                    yield (
                        b"".join(_streams(cell)) if isinstance(cell, bytes) else str(cell).encode()
                    )


def _streams(content):
    """Whatever can be unpacked, which finds deleted rows in a database's free pages too."""
    start, view = -1, memoryview(content)
    while (start := content.find(b"\x78\x01", start + 1)) >= 0:
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(view[start : start + 200_000])
