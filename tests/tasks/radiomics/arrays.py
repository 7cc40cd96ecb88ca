from thyroflow.tasks.radiomics.masked_voxels import MaskedVoxels
from thyroflow.tasks.radiomics.names import NAMES
from thyroflow.tasks.radiomics.texture import Bins, measure


def region_features(image, mask, bin_width=25.0, bin_count=None):
    """The 93 features of a (y, x) or (z, y, x) array under a mask, by name."""
    region = MaskedVoxels.of(mask)
    (row,) = measure(region, [region.values(image)], Bins(bin_width, bin_count), 1.0)
    return dict(zip(NAMES, row.tolist(), strict=True))
