"""The public pictures with nuclear masks, and the half of each set that nothing is fitted on.

- herlev: cervical cells in Papanicolaou stain, labelled for Jantzen et al. 2005.
- romanowsky and rapid-stain: white blood cells, labelled for Zheng et al. 2018.
- monuseg: H&E sections, labelled for Kumar et al. 2017; for non-commercial use.

Each is a folder of `images` and `masks`, where a mask has 2 for nucleus and 1 for cytoplasm.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SETS = {
    "herlev": ("cytology-herlev", 0.201),
    "romanowsky": ("cytology-romanowsky", 0.1),
    "rapid-stain": ("cytology-rapid-stain", 0.17),
    "monuseg": ("nuclei-monuseg", 0.25),
}


@dataclass(frozen=True)
class Picture:
    path: Path
    um_per_px: float

    def mask(self) -> NDArray[np.uint8]:
        return np.asarray(Image.open(self.path.parents[1] / "masks" / f"{self.path.stem}.png"))


def pictures(data: Path, name: str, *, held_out: bool) -> list[Picture]:
    """Every second picture by name is held out; of Herlev, every second microscope field."""
    folder, um_per_px = SETS[name]
    paths = sorted((data / folder / "images").iterdir())
    fields = [path.stem.split("-")[0] if name == "herlev" else path.stem for path in paths]
    numbers = np.unique(fields, return_inverse=True)[1]
    return [Picture(p, um_per_px) for p, n in zip(paths, numbers, strict=True) if n % 2 == held_out]
