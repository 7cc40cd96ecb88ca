"""Patches in five bands of risk: examples, nuclear area and Brenner gradient."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.patches.dataset import LABELS, Modality, PatchDataset
from thyroflow.tasks.patches.learner import PatchFindings
from thyroflow.tasks.report.figures import WIDE, finish, new_panels, table
from thyroflow.tasks.report.patches.gallery import show
from thyroflow.tasks.report.sections import Figure, Section, Table, Text

_BANDS = ("0–0.2", "0.2–0.4", "0.4–0.6", "0.6–0.8", "0.8–1")
_MEASURED = 40
_SHOWN = 4


def risk_bands_section(findings: PatchFindings) -> Section:
    patches = findings.patches
    text = (
        "Out-of-fold patch risks, which take both outcomes as equally common. Up to "
        f"{_MEASURED} patches a band are measured. Nuclei are outlined in the colour patch, and "
        "count when they lie wholly inside it. The Brenner gradient, in squared grey levels, grows "
        "with fine detail and with sharp focus."
    )
    blocks: list[Text | Table | Figure] = [Text(text=text)]
    sample = findings.held_out_patches(None, per_case=20)
    for modality, risks in findings.patch_risks.items():
        band = np.minimum(risks * len(_BANDS), len(_BANDS) - 1).astype(int)
        drawn = [sample[band[sample] == each][:_MEASURED] for each in range(len(_BANDS))]
        frame = pd.DataFrame(
            [
                _measures(patches, modality, numbers, "colour" in findings.networks)
                for numbers in drawn
            ]
        )
        frame.insert(0, "patches", np.bincount(band, minlength=len(_BANDS)))
        frame.insert(0, "patch risk", _BANDS)
        blocks += [
            _examples(patches, modality, drawn, risks),
            table(f"Patches by their risk in {LABELS[modality]}", frame),
        ]
    return Section(title="Patches by risk", blocks=tuple(blocks))


def _measures(
    patches: PatchDataset, modality: Modality, numbers: Ints, has_colour: bool
) -> dict[str, float | str]:
    if not len(numbers):
        return {}
    found: dict[str, float | str] = {}
    if has_colour:
        colour = patches.pixels("colour", numbers)
        areas = np.concatenate([nuclear_areas_um2(patch, patches.um_per_px) for patch in colour])
        found["nuclei"] = str(len(areas))
        found["mean nuclear area (µm²)"] = float(areas.mean()) if len(areas) else np.nan
    found["mean Brenner gradient"] = float(brenner(patches.pixels(modality, numbers)).mean())
    return found


def _examples(
    patches: PatchDataset, modality: Modality, drawn: Sequence[Ints], risks: Floats
) -> Figure:
    fig, axes = new_panels(1, len(_BANDS), WIDE, WIDE / len(_BANDS) + 0.3)
    side, gap = patches.side_px, patches.side_px // 24
    rows = []
    for ax, name, numbers in zip(axes, _BANDS, drawn, strict=True):
        sheet = np.full((2 * side + gap, 2 * side + gap, 3), 255, np.uint8)
        for place, number in enumerate(numbers[:_SHOWN]):
            top, left = (step * (side + gap) for step in divmod(place, 2))
            (patch,) = patches.pixels(modality, np.array([number]))
            sheet[top : top + side, left : left + side] = np.atleast_3d(patch)
            rows.append((name, risks[number]))
        show(ax, sheet)
        ax.set_title(name if len(numbers) else f"{name}: none", fontsize=10)
    width = side * patches.um_per_px
    caption = (
        f"Patches drawn at random from each band of {LABELS[modality]} risk, {width:.0f} µm wide."
    )
    numbers_drawn = pd.DataFrame(rows, columns=["band", "patch_risk"])
    return finish(fig, f"risk-bands-{modality}", caption, numbers_drawn)


def brenner(patches: Pixels) -> Floats:
    """For each patch, the summed squared difference of grey levels two pixels apart along x."""
    grey = patches.mean(axis=3) if patches.ndim == 4 else patches.astype(np.float64)
    return np.asarray(((grey[:, :, 2:] - grey[:, :, :-2]) ** 2).sum(axis=(1, 2)))


def nuclear_areas_um2(patch: Pixels, um_per_px: float) -> Floats:
    """Of the nuclei that lie wholly inside a colour patch."""
    from thyroflow.tasks.cytology.network import ready_network
    from thyroflow.tasks.cytology.segmentation import segment
    from thyroflow.tasks.cytology.smear_image import SmearImage
    from thyroflow.tasks.cytology.working_scale import UM_PER_PX
    from thyroflow.tasks.slides.glass import WHITE

    side = round(len(patch) * um_per_px / UM_PER_PX)
    pixels = np.asarray(Image.fromarray(patch).resize((side, side), Image.Resampling.BICUBIC))
    field = SmearImage(pixels, WHITE)
    nuclei = segment(field, ready_network()).nuclei
    return np.asarray(nuclei.area[field.holds(nuclei.points).all(axis=1)] * UM_PER_PX**2)
