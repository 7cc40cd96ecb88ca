"""Published and recorded values: the IBSI's digital phantom, and PyRadiomics on real scans."""

import pandas as pd
import pytest

from tests.tasks.radiomics.agreement import disagreements
from thyroflow.tasks.radiomics import extract_features

# The IBSI's tag for each feature of ours. TotalEnergy, MCC and the 2D diameters have none.
IBSI = {
    "shape": (
        "morph_{}",
        """volume MeshVolume, vol_approx VoxelVolume, area_mesh SurfaceArea, av SurfaceVolumeRatio,
        sphericity Sphericity, diam Maximum3DDiameter, pca_maj_axis MajorAxisLength,
        pca_min_axis MinorAxisLength, pca_least_axis LeastAxisLength, pca_elongation Elongation,
        pca_flatness Flatness""",
    ),
    "firstorder": (
        "{}",
        """stat_mean Mean, stat_var Variance, stat_skew Skewness, stat_kurt Kurtosis,
        stat_median Median, stat_min Minimum, stat_p10 10Percentile, stat_p90 90Percentile,
        stat_max Maximum, stat_iqr InterquartileRange, stat_range Range, stat_energy Energy,
        stat_mad MeanAbsoluteDeviation, stat_rmad RobustMeanAbsoluteDeviation,
        stat_rms RootMeanSquared, ih_entropy Entropy, ih_uniformity Uniformity""",
    ),
    "glcm": (
        "cm_{}_3D_avg",
        """joint_max MaximumProbability, joint_avg JointAverage, joint_var SumSquares,
        joint_entr JointEntropy, diff_avg DifferenceAverage, diff_var DifferenceVariance,
        diff_entr DifferenceEntropy, sum_avg SumAverage, sum_entr SumEntropy, energy JointEnergy,
        contrast Contrast, inv_diff Id, inv_diff_norm Idn, inv_diff_mom Idm, inv_diff_mom_norm Idmn,
        inv_var InverseVariance, corr Correlation, auto_corr Autocorrelation, info_corr1 Imc1,
        clust_tend ClusterTendency, clust_shade ClusterShade, clust_prom ClusterProminence,
        info_corr2 Imc2""",
    ),
    "glrlm": (
        "rlm_{}_3D_avg",
        """sre ShortRunEmphasis, lre LongRunEmphasis, lgre LowGrayLevelRunEmphasis,
        hgre HighGrayLevelRunEmphasis, srlge ShortRunLowGrayLevelEmphasis, r_perc RunPercentage,
        srhge ShortRunHighGrayLevelEmphasis, lrlge LongRunLowGrayLevelEmphasis, rl_entr RunEntropy,
        lrhge LongRunHighGrayLevelEmphasis, glnu GrayLevelNonUniformity, rl_var RunVariance,
        glnu_norm GrayLevelNonUniformityNormalized, rlnu RunLengthNonUniformity,
        rlnu_norm RunLengthNonUniformityNormalized, gl_var GrayLevelVariance""",
    ),
    "glszm": (
        "szm_{}_3D",
        """sze SmallAreaEmphasis, lze LargeAreaEmphasis, lgze LowGrayLevelZoneEmphasis,
        hgze HighGrayLevelZoneEmphasis, szlge SmallAreaLowGrayLevelEmphasis, z_perc ZonePercentage,
        szhge SmallAreaHighGrayLevelEmphasis, lzlge LargeAreaLowGrayLevelEmphasis,
        lzhge LargeAreaHighGrayLevelEmphasis, glnu GrayLevelNonUniformity, zs_var ZoneVariance,
        glnu_norm GrayLevelNonUniformityNormalized, zsnu SizeZoneNonUniformity, zs_entr ZoneEntropy,
        zsnu_norm SizeZoneNonUniformityNormalized, gl_var GrayLevelVariance""",
    ),
    "gldm": (
        "ngl_{}_3D",
        """lde SmallDependenceEmphasis, hde LargeDependenceEmphasis, lgce LowGrayLevelEmphasis,
        hgce HighGrayLevelEmphasis, ldlge SmallDependenceLowGrayLevelEmphasis,
        ldhge SmallDependenceHighGrayLevelEmphasis, hdlge LargeDependenceLowGrayLevelEmphasis,
        hdhge LargeDependenceHighGrayLevelEmphasis, glnu GrayLevelNonUniformity,
        dcnu DependenceNonUniformity, dcnu_norm DependenceNonUniformityNormalized,
        gl_var GrayLevelVariance, dc_var DependenceVariance, dc_entr DependenceEntropy""",
    ),
    "ngtdm": (
        "ngt_{}_3D",
        """coarseness Coarseness, contrast Contrast, busyness Busyness, complexity Complexity,
        strength Strength""",
    ),
}


def test_the_ibsi_digital_phantom(data):
    folder = data / "radiomics-reference"
    published = pd.read_csv(
        folder / "ibsi1_values/ibsi_1_reference_values_digital_phantom.csv", index_col="tag"
    )
    phantom = folder / "ibsi1_digital_phantom/nifti"
    found = extract_features(
        phantom / "image/phantom.nii.gz",
        phantom / "mask/mask.nii.gz",
        resample_mm=(0, 0, 0),
        bin_width=1,
        filters=["original"],
    )
    found["original_firstorder_Kurtosis"] -= 3
    # The IBSI divides the covariance of the phantom's 74 voxels by 73.
    for axis in ("Major", "Minor", "Least"):
        found[f"original_shape_{axis}AxisLength"] *= (74 / 73) ** 0.5
    for family, (pattern, pairs) in IBSI.items():
        for tag, name in map(str.split, pairs.split(",")):
            value, tolerance = published.loc[pattern.format(tag), ["reference value", "tolerance"]]
            to_three_digits = float(f"{found.pop(f'original_{family}_{name}'):.3g}")
            assert to_three_digits == pytest.approx(value, abs=tolerance), name
    assert len(found) == 5


def test_all_1409_features_of_26_real_scans(data):
    folder = data / "radiomics-reference/pyradiomics"
    expected = pd.read_csv(folder / "expected_1409.csv", index_col="feature")
    assert expected.shape == (1409, 26)
    for case, values in expected.items():
        if case.startswith("LIDC"):
            paths = (data / "ct-lidc" / kind / f"{case}.nii.gz" for kind in ("images", "masks"))
        else:
            paths = (folder / f"{case}_{kind}.nrrd" for kind in ("image", "label"))
        found = extract_features(*paths, resample_mm=(0, 0, 0))
        assert disagreements(found, values.to_dict()) == {}, case
