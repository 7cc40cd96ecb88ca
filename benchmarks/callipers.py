"""How often callipers are found in TN5000's pictures, and whether they lie at the drawn nodule.

python benchmarks/callipers.py ../shared/data/ultrasound-tn5000/external.csv [SHEET.png]

The detector's limits were set on the first 400 rows of development.csv. The sheet shows the
nodules in which fewer than two were found, for counting those that were missed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from thyroflow.tasks.dicom.callipers import find_callipers

MARGIN_PX, TILE_PX, ACROSS = 25, 150, 13


def main(table: Path, sheet: Path | None = None) -> None:
    rows, taken, at_nodule, left = pd.read_csv(table), 0, 0, []
    for row in rows.itertuples():
        picture = Image.open(table.parent / row.image).convert("RGB")
        box = np.array([row.xmin, row.ymin, row.xmax, row.ymax]) + np.repeat(
            [-MARGIN_PX, MARGIN_PX], 2
        )
        points = find_callipers(np.asarray(picture))
        taken += len(points) >= 2
        at_nodule += sum(box[0] < x < box[2] and box[1] < y < box[3] for x, y in points) >= 2
        if len(points) < 2:
            left.append(picture.crop(tuple(box)).resize((TILE_PX, TILE_PX)))
    print(f"Of {len(rows)} pictures, {taken} are taken, {at_nodule} with two callipers at the box.")
    if sheet:
        whole = Image.new("RGB", (ACROSS * TILE_PX, -(-len(left) // ACROSS) * TILE_PX))
        for number, tile in enumerate(left):
            whole.paste(tile, (number % ACROSS * TILE_PX, number // ACROSS * TILE_PX))
        whole.save(sheet)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
