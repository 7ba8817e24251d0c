"""Time feature maps beside PyRadiomics' on one thread, and count the voxels at which they differ.

python -m benchmarks.feature_maps DATA_FOLDER
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.features.radiomics.catalogue import TEXTURE_CLASSES
from tests.features.comparison import map_differences, radnet_maps, random_case, run_pyradiomics

CASES = {
    "Lung nodule": ("lung_nodule/ct/LIDC-IDRI-0195_R_5", "lung_nodule/mask/LIDC-IDRI-0195_R_5"),
    "Glioma core": (
        "glioma/TCGA-02-0003/TCGA-02-0003_t1c",
        "glioma/TCGA-02-0003/TCGA-02-0003_mask",
    ),
}
# radnet's default bins, and the labels that are mapped.
BINS = {"Lung nodule": {"binWidth": 25}, "Glioma core": {"binCount": 32}}
LABELS = {"Lung nodule": (1,), "Glioma core": (1, 4)}
CLASSES = ("firstorder", *TEXTURE_CLASSES)
FEATURES = {
    "All 93": {name: [] for name in CLASSES},
    "glcm_JointEntropy": {"glcm": ["JointEntropy"]},
    **{name: {name: []} for name in CLASSES},
}


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def agreement(cases):
    """On small random volumes under random settings. One voxel at a time, PyRadiomics has all."""
    values, differing = 0, Counter()
    for seed in range(cases):
        image, mask, params = random_case(seed)
        image, mask, random = image[:6, :6, :6], mask[:6, :6, :6], np.random.default_rng(seed)
        params["imageType"] = dict(list(params["imageType"].items())[:2])
        params["voxelSetting"] = {
            "kernelRadius": int(random.integers(1, 3)),
            "maskedKernel": bool(random.integers(2)) or "LBP3D" in params["imageType"],
            "initValue": float("nan"),
            "voxelBatch": 1,
        }
        ours, theirs = radnet_maps(image, mask, params), run_pyradiomics(image, mask, params, True)
        values += sum(np.isfinite(sitk.GetArrayViewFromImage(one)).sum() for one in theirs.values())
        for name, count in map_differences(ours, theirs).items():
            differing[name.partition("_")[2]] += count
    if cases:
        print(f"{cases} random volumes: {differing.total()} of {values:,} differ, {differing}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="*", default=list(CASES))
    parser.add_argument("--maps", nargs="+", default=list(FEATURES))
    parser.add_argument("--radius", type=int, default=1)
    # PyRadiomics' default, all voxels at once, needs gigabytes.
    parser.add_argument("--batch", type=int, default=1000, help="PyRadiomics' voxelBatch")
    parser.add_argument("--random", type=int, default=20, help="how many random volumes to compare")
    options = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    agreement(options.random)
    print("| Region | Voxels | Maps | radnet, s | PyRadiomics, s | Times | Voxels that differ |")
    print("|---|---|---|---|---|---|---|")
    for case in options.cases:
        image, labels = (sitk.ReadImage(options.data / f"{name}.nii.gz") for name in CASES[case])
        mask = sum(labels == label for label in LABELS[case])
        voxels = np.count_nonzero(sitk.GetArrayViewFromImage(mask))
        for title in options.maps:
            how = {"kernelRadius": options.radius, "voxelBatch": options.batch}
            params = {"setting": BINS[case], "featureClass": FEATURES[title], "voxelSetting": how}
            radnet_maps(image, mask, params)
            ours, own_time = timed(radnet_maps, image, mask, params)
            theirs, their_time = timed(run_pyradiomics, image, mask, params, True)
            differing = map_differences(ours, theirs)
            listed = ", ".join(f"{k.partition('_')[2]} {n}" for k, n in differing.items())
            print(
                f"| {case} | {voxels:,} | {title} | {own_time:.3f} | {their_time:.2f} "
                f"| {their_time / own_time:.0f} | {listed or 0} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
