"""The echoes in the nodule and under it, with the 93 radiomics features of each."""

import numpy as np

from thyroflow.tasks.radiomics.names import NAMES
from thyroflow.tasks.radiomics.region import Region
from thyroflow.tasks.radiomics.texture import Bins, measure
from thyroflow.tasks.radiomics.wavelet import wavelet_bands
from thyroflow.tasks.ultrasound.local import local_statistics
from thyroflow.tasks.ultrasound.scene import Scene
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


def echo(scene: Scene, bins: Bins) -> Values:
    region = Region.of(scene.inside)
    bands = dict(wavelet_bands(scene.grey, region.box))
    images = [scene.echoes, *(bands[name][region.inside] for name in _BANDS)]
    found = measure(region, images, bins, scene.unit.per_pixel**2)
    return prefixed("echo", local_statistics(scene.grey, scene.inside)) | named(_NAMES, found)


def posterior(scene: Scene, bins: Bins) -> Values:
    region_under, region_beside = scene.posterior
    under, beside = pixels_of(scene.grey, region_under), pixels_of(scene.grey, region_beside)
    found = np.full(len(NAMES), np.nan)
    if len(under) >= MIN_PIXELS:
        found = measure(Region.of(region_under), [under], bins, scene.unit.per_pixel**2)
    mean, sd, mean_beside, sd_beside = under.mean(), under.std(), beside.mean(), beside.std()
    values = {
        "mean": mean,
        "relative_mean": mean - mean_beside,
        "relative_brightness": log_brightness(mean, mean_beside),
        "relative_contrast": (mean - mean_beside) / np.hypot(sd, sd_beside),
        "relative_sd": sd / sd_beside,
        "brightness_over_nodule": log_brightness(mean, scene.echoes.mean()),
        **local_statistics(scene.grey, region_under),
        **named((f"original_{name}" for name in NAMES), found),
    }
    return prefixed("posterior", values)
