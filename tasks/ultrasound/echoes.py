"""The echoes in the nodule and under it, with the 93 radiomics features of each."""

import numpy as np

from thyroflow.tasks.radiomics.masked_voxels import MaskedVoxels
from thyroflow.tasks.radiomics.names import NAMES
from thyroflow.tasks.radiomics.texture import Bins, measure
from thyroflow.tasks.radiomics.wavelet import wavelet_bands
from thyroflow.tasks.ultrasound.local_statistics import local_statistics
from thyroflow.tasks.ultrasound.roi import Roi
from thyroflow.tasks.ultrasound.values import (
    MIN_PIXELS,
    Values,
    log_brightness,
    named,
    pixels_of,
    prefixed,
)

_BANDS = ("LL", "LH", "HL", "HH")
_IMAGES = ("original", *(f"wavelet-{band}" for band in _BANDS))
_NAMES = [f"echo_{image}_{name}" for image in _IMAGES for name in NAMES]


def echo(roi: Roi, bins: Bins) -> Values:
    region = MaskedVoxels.of(roi.inside)
    bands = dict(wavelet_bands(roi.grey, region.box))
    images = [roi.echoes, *(bands[name][region.inside] for name in _BANDS)]
    found = measure(region, images, bins, roi.unit.per_pixel**2)
    return prefixed("echo", local_statistics(roi.grey, roi.inside)) | named(_NAMES, found)


def posterior(roi: Roi, bins: Bins) -> Values:
    region_under, region_beside = roi.posterior
    under, beside = pixels_of(roi.grey, region_under), pixels_of(roi.grey, region_beside)
    found = np.full(len(NAMES), np.nan)
    if len(under) >= MIN_PIXELS:
        found = measure(MaskedVoxels.of(region_under), [under], bins, roi.unit.per_pixel**2)
    mean, sd, mean_beside, sd_beside = under.mean(), under.std(), beside.mean(), beside.std()
    values = {
        "mean": mean,
        "relative_mean": mean - mean_beside,
        "relative_brightness": log_brightness(mean, mean_beside),
        "relative_contrast": (mean - mean_beside) / np.hypot(sd, sd_beside),
        "relative_sd": sd / sd_beside,
        "brightness_over_nodule": log_brightness(mean, roi.echoes.mean()),
        **local_statistics(roi.grey, region_under),
        **named((f"original_{name}" for name in NAMES), found),
    }
    return prefixed("posterior", values)
