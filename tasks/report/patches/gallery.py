"""Patches in a figure, alone or above their Grad-CAM."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.patches.dataset import LABELS, Modality
from thyroflow.tasks.report.figures import WIDE, finish, new_panels
from thyroflow.tasks.report.sections import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def show(ax: "Axes", pixels: Pixels) -> None:
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def grad_cam_figure(
    modality: Modality, pixels: Pixels, cams: Floats, risks: Floats, *, columns: int, of: str
) -> Figure:
    """Each patch above its Grad-CAM."""
    fig, axes = new_panels(2, columns, WIDE, 2 * WIDE / columns + 0.3)
    for ax in axes:
        ax.axis("off")
    # Scaled to its peak alone, a benign patch would glow as brightly as a cancer.
    strength = cams / cams.max(axis=(1, 2), keepdims=True).clip(1e-12) * risks[:, None, None]
    for column, (patch, cam, risk) in enumerate(zip(pixels, strength, risks, strict=True)):
        plain, marked = axes[column], axes[columns + column]
        plain.set_title(f"risk {risk:.2f}", fontsize=9)
        show(plain, patch)
        show(marked, patch if patch.ndim == 2 else np.rint(patch.mean(axis=2)).astype(np.uint8))
        marked.imshow(cam, cmap="autumn", vmin=0, vmax=1, alpha=0.75 * cam)
    caption = (
        f"Grad-CAM in {LABELS[modality]}, {of}. Red to yellow marks what raised a patch's risk, "
        "more faintly where that is low."
    )
    numbers = pd.DataFrame({"patch_risk": risks})
    return finish(fig, f"grad-cam-{modality}", caption, numbers)
