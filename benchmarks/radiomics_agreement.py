"""Compare every feature with PyRadiomics': each filter and binning mode, on real and random cases.

python -m benchmarks.radiomics_agreement DATA_FOLDER [--cases 3] [--random 200]
"""

import argparse
import csv
import warnings
from collections import Counter
from pathlib import Path

import SimpleITK as sitk

from radnet.features.radiomics import extract_features
from tests.features.comparison import FILTERS, differences, pyradiomics_features, random_case


def real_cases(data, count):
    """Name, image, mask, a bin width that suits the image, and a spacing to resample to."""
    for name, width, spacing in (("digital_phantom", 1, 1), ("ct_phantom", 25, 2)):
        folder = data / "ibsi" / name
        yield name, folder / "image.nii.gz", folder / "mask.nii.gz", width, spacing
    for cohort, channel, width, spacing, share in (
        ("glioma", "t1c", 25, 2, 1),
        ("lung_nodule", "ct", 25, 1, 5),
        ("sarcoma", "ct", 25, 2, 1),
        ("sarcoma", "pet", 0.25, 3, 1),
    ):
        folder = data / cohort
        with (folder / "cohort.csv").open() as file:
            rows = list(csv.DictReader(file))
        for row in rows[:: len(rows) // (count * share)][: count * share]:
            yield f"{cohort} {channel}", folder / row[channel], folder / row["mask"], width, spacing


def comparisons(data, cases, random):
    for group, image_path, mask_path, width, spacing in real_cases(data, cases):
        image, mask = sitk.ReadImage(image_path), sitk.ReadImage(mask_path) > 0
        resampled = {"resampledPixelSpacing": [spacing] * 3}
        for setting in (
            {"binWidth": width},
            {"binCount": 32},
            {"binWidth": width, **resampled},
            {"binCount": 64, "force2D": True, "normalize": True, **resampled},
        ):
            # Apart, so that the others are still compared where PyRadiomics fails on LBP3D.
            for filters in ({k: v for k, v in FILTERS.items() if k != "LBP3D"}, {"LBP3D": {}}):
                params = {"setting": {**setting, "correctMask": True}, "imageType": filters}
                yield group, f"{image_path} {setting}", image, mask, params
    for seed in range(random):
        yield "random volumes", f"seed {seed}", *random_case(seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=3, help="patients from each cohort")
    parser.add_argument("--random", type=int, default=200, help="random volumes")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    runs, values, unequal = Counter(), Counter(), Counter()
    for group, name, image, mask, params in comparisons(
        options.data, options.cases, options.random
    ):
        try:
            expected = pyradiomics_features(image, mask, params)
        except (ValueError, IndexError) as error:
            print(name, "PyRadiomics failed:", str(error).splitlines()[0], flush=True)
            continue
        found = differences(extract_features(image, mask, params), expected)
        runs[group] += 1
        values[group] += len(expected)
        unequal[group] += len(found)
        if found:
            images = Counter(feature.split("_")[0] for feature in found)
            print(name, dict(images), list(found.items())[:3], flush=True)
    print("| Cases | Extractions | Values | Unequal |\n|---|---|---|---|")
    for group in runs:
        print(f"| {group} | {runs[group]} | {values[group]:,} | {unequal[group]} |")


if __name__ == "__main__":
    main()
