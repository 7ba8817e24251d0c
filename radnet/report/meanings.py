"""A line of plain meaning for each feature that radnet measures."""

from collections.abc import Mapping

from radnet.features.table import CNN, HABITATS, ITH_SCORE, PRESENT, Feature

_SHAPE = {
    "Elongation": "Width over length: near 1 if round, and lower if elongated",
    "Flatness": "Thickness over length: near 1 if round, and lower if flat",
    "LeastAxisLength": "Thickness, as the shortest axis of a matching ellipsoid",
    "MajorAxisLength": "Length, as the longest axis of a matching ellipsoid",
    "MinorAxisLength": "Width, as the second axis of a matching ellipsoid",
    "Maximum2DDiameterSlice": "The longest diameter within a slice, usually axial",
    "Maximum2DDiameterColumn": "The longest diameter across slices, usually coronal",
    "Maximum2DDiameterRow": "The longest diameter across slices, usually sagittal",
    "Maximum3DDiameter": "The longest diameter in any direction",
    "MaximumDiameter": "The longest diameter of the section",
    "MeshVolume": "The volume inside the surface",
    "VoxelVolume": "The volume of the voxels",
    "SurfaceArea": "The area of the surface",
    "SurfaceVolumeRatio": "Surface for each unit of volume: high if small or irregular",
    "Sphericity": "Roundness: 1 if perfectly round, and lower if irregular",
    "Compactness1": "Roundness: highest for a sphere",
    "Compactness2": "Roundness: 1 for a sphere, and lower if irregular",
    "SphericalDisproportion": "Irregularity: 1 if perfectly round, and higher otherwise",
    "MeshSurface": "The area inside the section's outline",
    "PixelSurface": "The area of the section's pixels",
    "Perimeter": "The length of the section's outline",
    "PerimeterSurfaceRatio": "Outline for each unit of area: high if small or irregular",
}
_INTENSITY = {
    "10Percentile": "The intensity that the darkest tenth lies below",
    "90Percentile": "The intensity that the brightest tenth lies above",
    "Energy": "The sum of squared intensities, which grows with size",
    "TotalEnergy": "The sum of squared intensities times a voxel's volume, which grows with size",
    "Entropy": "How varied the intensities are",
    "Uniformity": "How far a few intensities dominate",
    "InterquartileRange": "The spread of the middle half of the intensities",
    "Kurtosis": "How far a few very bright or very dark voxels stand out",
    "Skewness": "Positive if the outlying voxels are bright, and negative if they are dark",
    "Maximum": "The brightest voxel",
    "Minimum": "The darkest voxel",
    "Mean": "The average intensity",
    "Median": "The middle intensity",
    "Range": "The brightest voxel less the darkest",
    "MeanAbsoluteDeviation": "How far intensities lie from their mean",
    "RobustMeanAbsoluteDeviation": "How far intensities lie from their mean, extremes left out",
    "RootMeanSquared": "How far intensities lie from zero",
    "Variance": "The spread of the intensities",
    "StandardDeviation": "The spread of the intensities",
}
_NEIGHBOURS = {
    "Autocorrelation": "High where bright voxels lie next to bright ones",
    "ClusterProminence": "How far a few very bright or very dark patches stand out",
    "ClusterShade": "Positive if the outlying patches are bright, and negative if they are dark",
    "ClusterTendency": "How far the region divides into bright and dark patches",
    "Contrast": "How much neighbouring voxels differ, with large steps counting most",
    "Correlation": "How closely a voxel's intensity follows its neighbour's",
    "DifferenceAverage": "The average step in intensity between neighbouring voxels",
    "DifferenceEntropy": "How varied the steps between neighbouring voxels are",
    "DifferenceVariance": "The spread of the steps between neighbouring voxels",
    **dict.fromkeys(("Id", "Idm"), "Smoothness: high if neighbouring voxels are alike"),
    **dict.fromkeys(("Idn", "Idmn"), "Smoothness, relative to the region's range of intensities"),
    "Imc1": "How much a voxel tells about its neighbour: 0 for nothing, and lower for more",
    "Imc2": "How much a voxel tells about its neighbour: 0 for nothing, and higher for more",
    "InverseVariance": "High if neighbouring voxels differ, but only slightly",
    "JointAverage": "The average grey level of pairs of neighbours",
    "JointEnergy": "How far a few pairs of neighbouring intensities dominate",
    "JointEntropy": "How varied the pairs of neighbouring intensities are",
    "MCC": "How strongly a voxel's intensity depends on its neighbour's, in any way",
    "MaximumProbability": "The share of the commonest pair of neighbouring intensities",
    "SumAverage": "The average summed grey level of pairs of neighbours",
    "SumEntropy": "How varied the brightness of pairs of neighbours is",
    "SumSquares": "The spread of the grey levels in pairs of neighbours",
}
_SURROUNDINGS = {
    "Busyness": "How rapidly intensity changes from voxel to voxel",
    "Coarseness": "High if intensity changes slowly from voxel to voxel, or the region is small",
    "Complexity": "High if there are many abrupt changes among many intensities",
    "Contrast": "High if intensities range widely and change sharply between voxels",
    "Strength": "High if the pattern is coarse and its parts are clearly distinct",
}


def _stretches(kind: str, things: str, small: str, large: str, sizes: str) -> dict[str, str]:
    """Three classes measure the same things of runs, zones and dependences. The rest name them."""
    lines = {
        "GrayLevelNonUniformity": f"How far a few intensities dominate the {things}, which grows "
        "with size",
        "GrayLevelNonUniformityNormalized": f"How far a few intensities dominate the {things}",
        "GrayLevelVariance": f"How much the {things} differ in intensity",
        f"{sizes}NonUniformity": f"How far {things} of one size dominate, which grows with their "
        "number",
        f"{sizes}NonUniformityNormalized": f"How far {things} of one size dominate",
        f"{kind}Entropy": f"How varied the {things} are in size and intensity",
        f"{kind}Variance": f"How much the {things} differ in size",
        f"{kind}Percentage": f"The number of {things} for each voxel: high in a fine texture",
    }
    levels = {"LowGrayLevel": "dark", "HighGrayLevel": "bright"}
    for size, adjective, texture in ((small, "small", "fine"), (large, "large", "coarse")):
        lines[f"{size}Emphasis"] = f"The weight of {adjective} {things}: a {texture} texture"
        for level, shade in levels.items():
            lines[f"{size}{level}Emphasis"] = f"The weight of {adjective}, {shade} {things}"
    for level, shade in levels.items():
        line = f"The weight of {shade} {things}"
        lines |= {f"{level}{kind}Emphasis": line, f"{level}Emphasis": line}
    return lines


_BY_FAMILY = {
    "shape": _SHAPE,
    "shape2D": _SHAPE,
    "firstorder": _INTENSITY,
    "glcm": _NEIGHBOURS,
    "ngtdm": _SURROUNDINGS,
    "glrlm": _stretches("Run", "uniform streaks", "ShortRun", "LongRun", "RunLength"),
    "glszm": _stretches("Zone", "uniform patches", "SmallArea", "LargeArea", "SizeZone"),
    "gldm": _stretches(
        "Dependence",
        "groups of like neighbours",
        "SmallDependence",
        "LargeDependence",
        "Dependence",
    ),
}
_FILTERS = {
    "wavelet": "a wavelet filter (H: detail, L: smoothing)",
    "log": "a filter for blobs of one size",
    "square": "squaring, which stresses the extreme intensities",
    "squareroot": "a square root, which evens out the extreme intensities",
    "logarithm": "a logarithm, which evens out the extreme intensities",
    "exponential": "an exponential, which stresses the brightest voxels",
    "gradient": "a filter that keeps the edges",
    "lbp": "a filter that codes each voxel by which of its neighbours are brighter",
}
_OTHERS = {
    ITH_SCORE: "Heterogeneity, from 0 to 1: high if areas of like texture are small and scattered",
    PRESENT: "1 if the mask has this region, and 0 if not",
}
_HABITATS = {
    "volume_ml": "The habitat's volume",
    "share": "The habitat's share of the lesion's volume",
    "msi_contrast": "High if habitats with distant numbers touch",
    "msi_homogeneity": "High if touching voxels mostly lie in one habitat",
    "msi_correlation": "How closely a voxel's habitat follows its neighbour's",
    "msi_energy": "How far a few kinds of contact between habitats dominate",
}
_BRANCHES = {
    "deep": "A pattern in the image that a neural network has learned; it has no simple meaning",
    "chain": "What the chain of models gave for an earlier target",
}


def feature_meaning(name: str, features: Mapping[str, Feature]) -> str:
    """Empty for a user's own column, whose meaning radnet cannot know."""
    if (feature := features.get(name)) is None:
        return ""
    if feature == CNN:
        return "What a neural network makes of the image of the lesion as a whole."
    if not (line := _measured(feature)):
        return ""
    sentences = [line]
    if feature.filter in _FILTERS:
        sentences.append(f"After {_FILTERS[feature.filter]}")
    if feature.width_mm:
        sentences.append(f"The ring is the tissue within {feature.width_mm:g} mm around the lesion")
    elif feature.branch == HABITATS:
        sentences.append("A habitat is a part of the lesion whose voxels look alike")
    if feature.delta:
        sentences.append("This is its change between two scans")
    return ". ".join(sentences) + "."


def _measured(feature: Feature) -> str | None:
    if feature.between:
        first, second = feature.between
        if first == second:
            return "How many pairs of touching voxels lie within this habitat"
        return f"How much {'the two habitats touch' if first else 'of the surface is this habitat'}"
    others = _OTHERS | _HABITATS if feature.branch == HABITATS else _OTHERS
    lines = _BY_FAMILY.get(feature.family or "", others)
    return lines.get(feature.measure or "") or _BRANCHES.get(feature.branch)
