"""PyRadiomics set up to compute what thyroflow does, for the benchmark and the tests."""

import logging
import warnings
from pathlib import Path

import radiomics
import SimpleITK
from radiomics.featureextractor import RadiomicsFeatureExtractor

IMAGE_TYPES = (
    "Original",
    "Wavelet",
    "Square",
    "SquareRoot",
    "Logarithm",
    "Exponential",
    "Gradient",
    "LBP2D",
)


def pyradiomics(image_types: tuple[str, ...] = IMAGE_TYPES, **settings: object):
    """A function from an image and a mask, as paths or SimpleITK images, to named features."""
    radiomics.setVerbosity(logging.CRITICAL)
    radiomics.logger.setLevel(logging.CRITICAL)
    # Without padDistance, a scan that already has the wanted spacing is cropped with no margin.
    extractor = RadiomicsFeatureExtractor(additionalInfo=False, padDistance=5, **settings)
    extractor.disableAllImageTypes()
    for name in image_types:
        extractor.enableImageTypeByName(name)

    def extract(image: Path | SimpleITK.Image, mask: Path | SimpleITK.Image) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore"):
            found = extractor.execute(_in_lps(image), _in_lps(mask))
        return {name: float(value) for name, value in found.items()}

    return extract


def _in_lps(source: Path | SimpleITK.Image) -> SimpleITK.Image:
    image = SimpleITK.ReadImage(source) if isinstance(source, Path) else source
    turned = image.GetDimension() == 3 and min(image.GetDirection()[::4]) < 0.9
    return SimpleITK.DICOMOrient(image, "LPS") if turned else image
