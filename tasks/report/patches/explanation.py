"""Why one case got its risk: its heat maps, and Grad-CAM of its highest patches."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from PIL import Image

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.patches.dataset import LABELS, Modality, PatchDataset
from thyroflow.tasks.patches.heat_maps import case_features, clusters_of, feature_names
from thyroflow.tasks.patches.model import PatchModel
from thyroflow.tasks.report.figures import WIDE, finish, new_panels, table
from thyroflow.tasks.report.patches.gallery import grad_cam_figure, show
from thyroflow.tasks.report.sections import Figure, Section, Text

_TITLE = "Where the risk comes from"
_CLUSTERS = 3
_PATCHES = 6
_MOSAIC_PX = 700
_MEASURES = {
    "mean": "mean risk of the patches in {}",
    "central_mean": "mean risk of the central patches in {}",
    "share": "share of patches that are positive in {}",
    "both": "share of patches that are positive in both",
    "either": "share of patches that are positive in either",
    "one": "share of patches that are positive in just one",
}


def heat_map_section(model: PatchModel, case: Dataset) -> Section:
    if case.arrays is None or not model.covers(case.arrays[0]):
        needs = " and ".join(LABELS[modality] for modality in model.networks)
        return Section(title=_TITLE, blocks=(Text(text=f"The model takes just {needs}."),))
    patches = PatchDataset.of(case.arrays)
    by_fold = model.heat(patches)
    heat = {modality: risks.mean(axis=0) for modality, risks in by_fold.items()}
    clusters = clusters_of(patches.cells(patches.in_case(0)))
    maps = case_features(patches, 0, by_fold)
    overall = np.bincount(clusters, np.mean(list(heat.values()), axis=0)) / np.bincount(clusters)
    highest = np.argsort(-overall, kind="stable")[:_CLUSTERS]

    heads = {"the model": model.head, **model.simpler_heads}
    risks = {name: np.mean([h.risks([m], case) for m in maps]) for name, h in heads.items()}
    features = pd.DataFrame({"feature": map(_in_words, feature_names(list(heat)))})
    for place, cluster in enumerate(highest, 1):
        features[f"cluster {place}"] = maps[:, cluster].mean(axis=0)
    text = (
        f"Patches: {len(patches):,}. Clusters: {len(overall):,}. Up to {_CLUSTERS} are drawn, the "
        "highest first. "
        "A patch's risk is the mean over the folds' networks, and takes both outcomes as equally "
        "common. The head turns the heat maps into the case's calibrated risk."
    )
    blocks = (
        Text(text=text),
        *(
            _heat_map(patches, np.flatnonzero(clusters == cluster), heat, place)
            for place, cluster in enumerate(highest, 1)
        ),
        *(_grad_cam(model, patches, modality, own) for modality, own in heat.items()),
        table("The case's risk", pd.DataFrame({"from": list(risks), "risk": list(risks.values())})),
        table("Features of the heat maps", features),
    )
    return Section(title=_TITLE, blocks=blocks)


def _in_words(feature: str) -> str:
    modality, _, measure = feature.partition("_")
    return _MEASURES[measure].format({str(m): label for m, label in LABELS.items()}.get(modality))


def _grad_cam(
    model: PatchModel, patches: PatchDataset, modality: Modality, risks: Floats
) -> Figure:
    numbers = np.argsort(-risks, kind="stable")[:_PATCHES]
    pixels = patches.pixels(modality, numbers)
    cams = np.mean([network.grad_cam(pixels) for network in model.networks[modality]], axis=0)
    of = "for the case's highest patches"
    return grad_cam_figure(modality, pixels, cams, risks[numbers], columns=_PATCHES, of=of)


def _heat_map(
    patches: PatchDataset, numbers: Ints, heat: Mapping[Modality, Floats], place: int
) -> Figure:
    cells = patches.cells(numbers)
    corners = (cells[:, 1:] - cells[:, 1:].min(axis=0)) * patches.stride_px
    zoom = min(1, _MOSAIC_PX / (corners.max() + patches.side_px))
    side = int(np.ceil(patches.side_px * zoom))
    corners = (corners * zoom).astype(int)
    shape = corners.max(axis=0) + side
    windows = [np.s_[top : top + side, left : left + side] for top, left in corners]
    height = np.clip(WIDE / 4 * shape[0] / shape[1], 1.5, 4) + 0.4
    fig, axes = new_panels(1, 2 * len(heat), WIDE / 2 * len(heat) + 0.6, height)
    for (modality, risks), plain, marked in zip(heat.items(), axes[::2], axes[1::2], strict=True):
        mosaic: Pixels = np.full((*shape, 3), 255, np.uint8)
        total, count = np.zeros(shape), np.zeros(shape)
        pixels = (patch for batch in patches.batches(modality, numbers) for patch in batch)
        for window, patch, risk in zip(windows, pixels, risks[numbers], strict=True):
            mosaic[window] = np.asarray(Image.fromarray(patch).convert("RGB").resize((side, side)))
            total[window] += risk
            count[window] += 1
        show(plain, mosaic)
        show(marked, np.rint(mosaic.mean(axis=2)).astype(np.uint8))
        mean = np.ma.masked_equal(count, 0) ** -1 * total
        drawn = marked.imshow(mean, cmap="coolwarm", vmin=0, vmax=1, alpha=0.65)
        plain.set_title(LABELS[modality], fontsize=10)
        marked.set_title(f"risk in {LABELS[modality]}", fontsize=10)
    fig.colorbar(drawn, ax=axes, shrink=0.8, label="patch risk")
    top, left = cells[:, 1:].min(axis=0) * patches.stride_px * patches.um_per_px
    caption = (
        f"Cluster {place}: {shape[1] / zoom * patches.um_per_px:.0f} µm wide, {left:.0f} µm from "
        f"the left and {top:.0f} µm from the top of picture {cells[0, 0] + 1}. Where patches "
        "overlap, their mean is drawn."
    )
    numbers_drawn = pd.DataFrame(
        {"row": cells[:, 1], "column": cells[:, 2]}
        | {f"{modality}_risk": risks[numbers] for modality, risks in heat.items()}
    )
    return finish(fig, f"heat-map-{place}", caption, numbers_drawn)
