"""Plain measures of a patch, which tell a pathologist what goes with a high risk."""

import numpy as np
from PIL import Image

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.networks.spec import Pixels


def brenner(patches: Pixels) -> Floats:
    """For each patch, the summed squared difference of grey levels two pixels apart along x."""
    grey = patches.mean(axis=3) if patches.ndim == 4 else patches.astype(np.float64)
    return np.asarray(((grey[:, :, 2:] - grey[:, :, :-2]) ** 2).sum(axis=(1, 2)))


def nuclear_areas_um2(patch: Pixels, um_per_px: float) -> Floats:
    """Of the nuclei that lie wholly inside a colour patch."""
    from thyroflow.tasks.cytology.field import Field
    from thyroflow.tasks.cytology.segmentation import segment
    from thyroflow.tasks.cytology.working_scale import UM_PER_PX
    from thyroflow.tasks.slides.glass import WHITE

    side = round(len(patch) * um_per_px / UM_PER_PX)
    pixels = np.asarray(Image.fromarray(patch).resize((side, side), Image.Resampling.BICUBIC))
    field = Field.of(pixels, WHITE)
    nuclei = segment(field).nuclei
    return np.asarray(nuclei.area[field.holds(nuclei.points).all(axis=1)] * UM_PER_PX**2)
