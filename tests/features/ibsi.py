"""IBSI's reference values (Zwanenburg et al. 2020), and ours under IBSI's tags."""

import csv
from decimal import Decimal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.features.radiomics import extract_features

# For each class: IBSI's prefix, then its tag and our name for each feature that both have.
_SHARED = {
    "shape": """morph volume MeshVolume vol_approx VoxelVolume area_mesh SurfaceArea
        av SurfaceVolumeRatio comp_1 Compactness1 comp_2 Compactness2
        sph_dispr SphericalDisproportion sphericity Sphericity diam Maximum3DDiameter
        pca_maj_axis MajorAxisLength pca_min_axis MinorAxisLength pca_least_axis LeastAxisLength
        pca_elongation Elongation pca_flatness Flatness""",
    "firstorder": """stat mean Mean var Variance skew Skewness kurt Kurtosis median Median
        min Minimum p10 10Percentile p90 90Percentile max Maximum iqr InterquartileRange range Range
        mad MeanAbsoluteDeviation rmad RobustMeanAbsoluteDeviation energy Energy
        rms RootMeanSquared entropy Entropy uniformity Uniformity""",
    "glcm": """cm joint_max MaximumProbability joint_avg JointAverage joint_var SumSquares
        joint_entr JointEntropy diff_avg DifferenceAverage diff_var DifferenceVariance
        diff_entr DifferenceEntropy sum_avg SumAverage sum_entr SumEntropy energy JointEnergy
        contrast Contrast inv_diff Id inv_diff_norm Idn inv_diff_mom Idm inv_diff_mom_norm Idmn
        inv_var InverseVariance corr Correlation auto_corr Autocorrelation
        clust_tend ClusterTendency clust_shade ClusterShade clust_prom ClusterProminence
        info_corr1 Imc1 info_corr2 Imc2""",
    "glrlm": """rlm sre ShortRunEmphasis lre LongRunEmphasis lgre LowGrayLevelRunEmphasis
        hgre HighGrayLevelRunEmphasis srlge ShortRunLowGrayLevelEmphasis
        srhge ShortRunHighGrayLevelEmphasis lrlge LongRunLowGrayLevelEmphasis
        lrhge LongRunHighGrayLevelEmphasis glnu GrayLevelNonUniformity
        glnu_norm GrayLevelNonUniformityNormalized rlnu RunLengthNonUniformity
        rlnu_norm RunLengthNonUniformityNormalized r_perc RunPercentage gl_var GrayLevelVariance
        rl_var RunVariance rl_entr RunEntropy""",
    "glszm": """szm sze SmallAreaEmphasis lze LargeAreaEmphasis lgze LowGrayLevelZoneEmphasis
        hgze HighGrayLevelZoneEmphasis szlge SmallAreaLowGrayLevelEmphasis
        szhge SmallAreaHighGrayLevelEmphasis lzlge LargeAreaLowGrayLevelEmphasis
        lzhge LargeAreaHighGrayLevelEmphasis glnu GrayLevelNonUniformity
        glnu_norm GrayLevelNonUniformityNormalized zsnu SizeZoneNonUniformity
        zsnu_norm SizeZoneNonUniformityNormalized z_perc ZonePercentage gl_var GrayLevelVariance
        zs_var ZoneVariance zs_entr ZoneEntropy""",
    "gldm": """ngl lde SmallDependenceEmphasis hde LargeDependenceEmphasis
        lgce LowGrayLevelEmphasis hgce HighGrayLevelEmphasis
        ldlge SmallDependenceLowGrayLevelEmphasis ldhge SmallDependenceHighGrayLevelEmphasis
        hdlge LargeDependenceLowGrayLevelEmphasis hdhge LargeDependenceHighGrayLevelEmphasis
        glnu GrayLevelNonUniformity dcnu DependenceNonUniformity
        dcnu_norm DependenceNonUniformityNormalized gl_var GrayLevelVariance
        dc_var DependenceVariance dc_entr DependenceEntropy""",
    "ngtdm": """ngt coarseness Coarseness contrast Contrast busyness Busyness
        complexity Complexity strength Strength""",
}
_CLASSES = {family: words.split()[2::2] for family, words in _SHARED.items()}

_LUNG = {"resegmentRange": [-500, 400], "force2D": True}
_WIDE = {"resegmentRange": [-1000, 400]}
_SIGMA = {"resegmentRange": [-3, 3], "resegmentMode": "sigma"}
_LINEAR = {"resampledPixelSpacing": [2, 2, 2], "interpolator": "sitkLinear"}
# Configuration E resegments twice, which a parameter file cannot say.
CONFIGURATIONS = {
    "a": {**_LUNG, "binWidth": 25},
    "b": {**_LUNG, **_LINEAR, "resampledPixelSpacing": [2, 2, 0], "binCount": 32},
    "c": {**_WIDE, **_LINEAR, "binWidth": 25},
    "d": {**_SIGMA, **_LINEAR, "binCount": 32},
}


def read_phantom(data, name):
    return [sitk.ReadImage(data / "ibsi" / name / f"{part}.nii.gz") for part in ("image", "mask")]


def read_reference(data, name):
    """Value and tolerance by tag. A tolerance of 0 means the digits that are printed."""
    with (data / "ibsi" / "reference" / f"ibsi_1_{name}.csv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter=";") if row["reference value"]]
    reference = {}
    for row in rows:
        value = Decimal(row["reference value"]).normalize()
        last_digit = min(value.as_tuple().exponent, value.adjusted() - 2)
        reference[row["tag"]] = (float(value), float(row["tolerance"]) or 0.5 * 10.0**last_digit)
    return reference


def measure(image, mask, setting):
    """Our name and value by tag, with the directions averaged and, for two classes, merged."""
    space = "2_5D" if setting.get("force2D") else "3D"
    averaged, merged = (
        extract_features(image, mask, {"setting": {**setting, **more}, "featureClass": _CLASSES})
        for more in ({}, {"weightingNorm": "no_weighting"})
    )
    # IBSI reports the excess over a normal distribution's kurtosis.
    averaged["original_firstorder_Kurtosis"] -= 3
    found = {}
    for family, words in _SHARED.items():
        prefix, *pairs = words.split()
        for tag, name in zip(pairs[::2], pairs[1::2], strict=True):
            key = f"original_{family}_{name}"
            if family in ("glcm", "glrlm"):
                variants = {f"_{space}_avg": averaged, f"_{space}_comb": merged}
            else:
                variants = {"" if family in ("shape", "firstorder") else f"_{space}": averaged}
            start = "ih" if tag in ("entropy", "uniformity") else prefix
            for suffix, values in variants.items():
                found[f"{start}_{tag}{suffix}"] = (f"{family}_{name}", values[key])
    return found


def misses(found, reference):
    return [
        tag
        for tag, (_, value) in found.items()
        if not abs(value - reference[tag][0]) <= reference[tag][1]
    ]


def measure_on_ibsi_grid(image, mask, setting):
    """Resample first as IBSI does: grids share their centre, the mask is interpolated linearly and
    cut at 0.5, and intensities are rounded to whole HU."""
    setting = dict(setting)
    old = np.array(image.GetSpacing()[::-1])
    asked = np.array(setting.pop("resampledPixelSpacing", [0, 0, 0])[::-1])
    new = np.where(asked == 0, old, asked)
    shape = np.array(image.GetSize()[::-1])
    size = np.ceil(shape * old / new).astype(int)
    offset = (shape - 1 - (size - 1) * new / old) / 2
    values, shares = (
        ndimage.affine_transform(
            sitk.GetArrayFromImage(item).astype(float),
            new / old,
            offset,
            size,
            order=1,
            mode="nearest",
        )
        for item in (image, mask)
    )
    moved = [
        sitk.GetImageFromArray(a) for a in (np.rint(values), (shares > 0.499999).astype(np.uint8))
    ]
    for item in moved:
        item.SetSpacing(new[::-1].tolist())
    return measure(*moved, setting)
