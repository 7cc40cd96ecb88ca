"""The features' names, which are PyRadiomics'."""

from functools import cache
from typing import Literal, get_args

Filter = Literal[
    "original", "wavelet", "square", "squareroot", "logarithm", "exponential", "gradient", "lbp-2D"
]
FILTERS: tuple[Filter, ...] = get_args(Filter)
_BANDS = ("LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH", "LLL")

SHAPE = (
    "Elongation",
    "Flatness",
    "LeastAxisLength",
    "MajorAxisLength",
    "Maximum2DDiameterColumn",
    "Maximum2DDiameterRow",
    "Maximum2DDiameterSlice",
    "Maximum3DDiameter",
    "MeshVolume",
    "MinorAxisLength",
    "Sphericity",
    "SurfaceArea",
    "SurfaceVolumeRatio",
    "VoxelVolume",
)
FIRST_ORDER = (
    "10Percentile",
    "90Percentile",
    "Energy",
    "Entropy",
    "InterquartileRange",
    "Kurtosis",
    "Maximum",
    "MeanAbsoluteDeviation",
    "Mean",
    "Median",
    "Minimum",
    "Range",
    "RobustMeanAbsoluteDeviation",
    "RootMeanSquared",
    "Skewness",
    "TotalEnergy",
    "Uniformity",
    "Variance",
)
GLCM = (
    "Autocorrelation",
    "ClusterProminence",
    "ClusterShade",
    "ClusterTendency",
    "Contrast",
    "Correlation",
    "DifferenceAverage",
    "DifferenceEntropy",
    "DifferenceVariance",
    "Id",
    "Idm",
    "Idmn",
    "Idn",
    "Imc1",
    "Imc2",
    "InverseVariance",
    "JointAverage",
    "JointEnergy",
    "JointEntropy",
    "MCC",
    "MaximumProbability",
    "SumAverage",
    "SumEntropy",
    "SumSquares",
)
NGTDM = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")

SIZES = (
    ("GrayLevelNonUniformity",) * 3,
    (None, "GrayLevelNonUniformityNormalized", "GrayLevelNonUniformityNormalized"),
    ("GrayLevelVariance",) * 3,
    ("HighGrayLevelEmphasis", "HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis"),
    ("LowGrayLevelEmphasis", "LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis"),
    *(
        tuple(f"{size}{tone}Emphasis" for size in sizes)
        for sizes in (
            ("LargeDependence", "LongRun", "LargeArea"),
            ("SmallDependence", "ShortRun", "SmallArea"),
        )
        for tone in ("", "HighGrayLevel", "LowGrayLevel")
    ),
    *(
        tuple(f"{size}NonUniformity{kind}" for size in ("Dependence", "RunLength", "SizeZone"))
        for kind in ("", "Normalized")
    ),
    ("DependenceVariance", "RunVariance", "ZoneVariance"),
    ("DependenceEntropy", "RunEntropy", "ZoneEntropy"),
    (None, "RunPercentage", "ZonePercentage"),
)
"""One formula a line, under its names in GLDM, GLRLM and GLSZM."""

GLDM, GLRLM, GLSZM = (
    dict(sorted((name, line) for line, name in enumerate(names) if name))
    for names in zip(*SIZES, strict=True)
)
"""Each name's line in `SIZES`."""

NAMES = tuple(
    f"{family}_{name}"
    for family, names in (
        ("firstorder", FIRST_ORDER),
        ("glcm", GLCM),
        ("gldm", GLDM),
        ("glrlm", GLRLM),
        ("glszm", GLSZM),
        ("ngtdm", NGTDM),
    )
    for name in names
)
"""The 93 features of a region in one image."""


def images(filters: tuple[Filter, ...]) -> list[str]:
    """The images that these filters make of a volume."""
    return [
        image
        for name in FILTERS
        if name in filters
        for image in ([f"wavelet-{band}" for band in _BANDS] if name == "wavelet" else [name])
    ]


@cache
def volume_names(prefix: str, filters: tuple[Filter, ...]) -> tuple[str, ...]:
    """All the features of a volume: shape, then `NAMES` for each image."""
    return (
        *(f"{prefix}original_shape_{name}" for name in SHAPE),
        *(f"{prefix}{image}_{name}" for image in images(filters) for name in NAMES),
    )
