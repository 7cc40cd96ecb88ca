"""Where a case's patches were cut, for `check` and `explain`."""

from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.core.extractor import Arrays, Overlay
from thyroflow.tasks.images.overlay import outlined
from thyroflow.tasks.patches.dataset import PatchDataset
from thyroflow.tasks.patches.view import CaseView, grey

LONGEST_PX = 800


def previews(
    view: CaseView,
    coarser: float,
    picture: int,
    case: Sequence[Arrays],
    ri_range: tuple[float, float],
) -> list[Overlay]:
    """One for each modality. `view` is `coarser` times as coarse as the patches."""
    patches = PatchDataset.of([case])
    cells = patches.cells(patches.in_case(0))
    corners = cells[cells[:, 0] == picture, 1:] * patches.stride_px / coarser
    kept = np.zeros((view.bounds.height, view.bounds.width), bool)
    side = int(np.ceil(patches.side_px / coarser))
    for top, left in corners.astype(int):
        kept[top : top + side, left : left + side] = True
    shown = {}
    if view.slide:
        shown["Colour"] = view.slide.read(view.bounds)
    if view.index:
        name = f"Refractive index from {ri_range[0]:g} (black) to {ri_range[1]:g} (white)"
        shown[name] = grey(view.index.read(view.bounds), ri_range)
    longest = max(256, *view.bounds)
    return [
        outlined(f"{name}. Patches outlined: {len(corners):,}", pixels, [kept], longest_px=longest)
        for name, pixels in shown.items()
    ]
