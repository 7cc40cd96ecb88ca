"""A smear's features, from its measured nuclei."""

import math

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.cytology.outlines import Floats
from thyroflow.tasks.cytology.working_scale import UM_PER_PX

_GREY_SATURATION = 0.02


def smear_features(table: NucleusTable) -> dict[str, float]:
    """Blank where the table has nothing to measure them on."""
    nuclei, cluster = table.nuclei[table.measured], table.cluster[table.measured]
    area = nuclei["area_um2"].astype(float)
    nuclear, cytoplasmic = nuclei["colours"].sum(axis=0, dtype=float)
    values = {"n_nuclei": float(len(nuclei)), **_spread("nuclear_area_um2", area)}
    for shape in ("circularity", "elongation", "ellipticity"):
        values |= _spread(shape, nuclei[shape].astype(float))
    for index, name in enumerate(("hue", "saturation", "value")):
        inner, outer = _mean_and_sd(nuclear, index), _mean_and_sd(cytoplasmic, index)
        values[f"nc_{name}_ratio"] = _ratio(inner[0], outer[0])
        values[f"nc_{name}_sd_ratio"] = _ratio(inner[1], outer[1])
    return values | {
        "nc_area_ratio": _ratio(area.sum(), cytoplasmic[0] * UM_PER_PX**2),
        "polarity_deg": polarity_deg(nuclei["angle"].astype(float), cluster),
        "inclusion_index": _ratio(nuclei["inclusion_um2"].sum(dtype=float), area.sum()),
        "overlap_index": _ratio(area[nuclei["touches"]].sum(), area.sum()),
        **_groups(table),
    }


def is_grey(table: NucleusTable) -> bool:
    """The network finds dark blobs in a scan or a screenshot too, and no stain is without hue."""
    nuclear, _ = table.nuclei["colours"].sum(axis=0, dtype=float)
    return _mean_and_sd(nuclear, 1)[0] < _GREY_SATURATION


def _groups(table: NucleusTable) -> dict[str, float]:
    nuclei, thick = table.nuclei[table.measured], table.blocks["area_um2"].astype(float)
    cells = nuclei["colours"][:, :, 0].sum(axis=1, dtype=float) * UM_PER_PX**2
    clusters = np.append(table.cluster[table.measured], table.block_cluster)
    areas = np.bincount(np.unique(clusters, return_inverse=True)[1], np.append(cells, thick))
    return {
        "unresolved_share": _ratio(thick.sum(), areas.sum()),
        "unresolved_density": _ratio(thick @ table.blocks["density"], thick.sum()),
        "group_area_um2_mean": _ratio(areas.sum(), len(areas)),
        "group_area_um2_max": float(areas.max()) if len(areas) else math.nan,
    }


def polarity_deg(angles: Floats, cluster: NDArray[np.int64]) -> float:
    """Half the circular SD of doubled angles in each cluster, averaged over their nuclei."""
    sizes = np.bincount(cluster)
    length = np.hypot(*(np.bincount(cluster, wave(2 * angles)) for wave in (np.cos, np.sin)))
    several = sizes > 1
    spread = np.sqrt(-2 * np.log((length[several] / sizes[several]).clip(1e-12, 1))) / 2
    return _ratio(np.degrees(spread) @ sizes[several], sizes[several].sum())


def _spread(name: str, values: Floats) -> dict[str, float]:
    mean = _ratio(values.sum(), len(values))
    sd = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    return {f"{name}_mean": mean, f"{name}_sd": sd, f"{name}_cv": _ratio(sd, mean)}


def _mean_and_sd(sums: Floats, channel: int) -> tuple[float, float]:
    mean, square = _ratio(sums[2 + channel], sums[1]), _ratio(sums[5 + channel], sums[1])
    # The sums are stored in single precision, so a smaller variance is rounding.
    variance = square - mean**2
    return mean, 0.0 if variance < 1e-6 else math.sqrt(variance)


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > 0 else math.nan
