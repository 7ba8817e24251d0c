"""Plant an outcome only in the change of real nodules, and look for it with and without delta.

python -m benchmarks.delta DATA_FOLDER WORK_FOLDER

The outcome is drawn at random. A follow-up is the first scan with noise added and its voxels
scaled by a factor of 0.9 in responders and 1 in the others, give or take 0.04.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

import radnet

PATIENTS = 120


def planted(data, folder):
    random, rows = np.random.default_rng(0), []
    nodules = pd.read_csv(data / "cohort.csv").drop_duplicates("patient_id")[:PATIENTS]
    for one, responds in zip(nodules.itertuples(), random.permutation(PATIENTS) % 2, strict=True):
        patient = {"patient_id": one.patient_id, "response": ["no", "yes"][responds]}
        first = {"ct": data / one.ct, "mask": data / one.mask}
        later = {name: folder / f"{one.case_id}_{name}.nii.gz" for name in first}
        scale = random.normal(1 - 0.1 * responds, 0.04)
        for name, path in first.items():
            image = sitk.ReadImage(path)
            if name == "ct":
                image = sitk.AdditiveGaussianNoise(image, 20, seed=len(rows) + 1)
            image.SetSpacing([scale * edge for edge in image.GetSpacing()])
            sitk.WriteImage(image, later[name])
        rows.append(patient | {"case_id": f"{one.case_id}_0", "timepoint": "baseline"} | first)
        rows.append(patient | {"case_id": f"{one.case_id}_6", "timepoint": "week 6"} | later)
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    cohort = planted(options.data.absolute() / "lung_nodule", options.work.absolute())
    how = {"data": "lung_nodule", "segmenter": "manual", "deep": "none", "target": "response"}
    how |= {"validation": "cv", "explain": "none", "reproducibility": "none", "workers": 1}
    print("| features.delta | groups.without | Cross-validated AUC |\n|---|---|---|")
    for kind, without in (("relative", []), ("absolute", []), ("relative", ["delta"])):
        results = radnet.train(
            cohort, features__delta=kind, groups__without=without, incremental="none", **how
        )
        auc = results.metrics.set_index("metric").loc["auc"]
        print(f"| {kind} | {without} | {auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f}) |")


if __name__ == "__main__":
    main()
