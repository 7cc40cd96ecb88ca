"""Outlines that lie in files beside the images, and in no column of the table."""

import posixpath
from dataclasses import replace

from thyroflow.tasks.tables.cells import is_blank
from thyroflow.tasks.tables.columns import Columns


def outline_of(image: str, way: str) -> str:
    """The mask cell for an image cell. In `way`, * is the image's name without its suffix."""
    folder, name = posixpath.split(image.strip('"').replace("\\", "/"))
    while way.startswith("../") and posixpath.basename(folder) not in ("", ".", ".."):
        folder, way = posixpath.dirname(folder), way[3:]  # S3 does not know "..".
    return posixpath.join(folder, way.replace("*", posixpath.splitext(name)[0]))


def add_outlines(columns: Columns, way: str) -> None:
    """Give a mask column to a table that has none, unless it has boxes of its own."""
    table = columns.table
    if "image" in columns and "mask" not in columns and "xmin" not in columns:
        masks = ["" if is_blank(each) else outline_of(each, way) for each in columns.cells("image")]
        headers = [*table.headers, "mask"]
        columns.table = replace(table, headers=headers, columns=[*table.columns, masks])
