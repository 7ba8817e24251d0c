"""The figures in the shipped segmenters' model cards.

    python benchmarks/shipped_weights.py DATA OUT [glioma] [lung_nodule]

The weights were trained on these same cases. radnet recognises each and takes the one network that
did not see that patient, so every figure is cross-validated.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.stats import spearmanr

from radnet.cli import main

SEQUENCES = ("t1", "t1c", "t2", "flair")
SUBSETS = (SEQUENCES, ("t1c", "flair"), ("t1c",), ("flair",))


def read_table(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "cohort.csv")
    for column in {*SEQUENCES, "ct", "mask"} & set(table):
        table[column] = [str(folder.absolute() / name) for name in table[column]]
    return table


def segment(preset: str, table: pd.DataFrame, out: Path) -> pd.DataFrame:
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / "cohort.csv", index=False)
    given = [f"data={preset}", f"data.table={out / 'cohort.csv'}", f"out={out}", "overwrite=true"]
    main(["segment", *given, f"segmenter={preset}"])
    return pd.read_csv(out / "cases.csv")


def describe(title: str, cases: pd.DataFrame) -> None:
    dice = cases.filter(regex="^dice_")
    print(f"\n{title}: {cases['status'].value_counts().to_dict()}")
    print(cases.filter(regex="dice_|hd95_").agg(["mean", "median", "count"]).T.round(3))
    found = cases.assign(dice=dice.mean(axis=1)).dropna(subset="mask_uncertainty")
    ranked = spearmanr(found["mask_uncertainty"], found["dice"]).statistic
    print(f"Spearman of uncertainty with mean Dice: {ranked:.2f}")
    quarters = found.groupby(pd.qcut(found["mask_uncertainty"], 4), observed=True)["dice"]
    print(quarters.mean().round(2))
    unsure = found["message"].str.contains("unsure", na=False).rename("marked")
    print(found.groupby(unsure)["dice"].agg(["mean", "count", lambda dice: (dice < 0.6).sum()]))


def off_centre(table: pd.DataFrame, out: Path) -> pd.DataFrame:
    """Each crop with the margin cut to one voxel on one side of each axis."""
    out.mkdir(parents=True, exist_ok=True)
    random, table = np.random.default_rng(0), table.copy()
    for row in table.itertuples():
        where = np.argwhere(sitk.GetArrayFromImage(sitk.ReadImage(row.mask)))[:, ::-1]
        box = [
            slice(max(0, int(low) - 1), None) if random.random() < 0.5 else slice(int(high) + 2)
            for low, high in zip(where.min(axis=0), where.max(axis=0), strict=True)
        ]
        for column in ("ct", "mask"):
            path = out.absolute() / f"{row.case_id}_{column}.nii.gz"
            sitk.WriteImage(sitk.ReadImage(getattr(row, column))[box], path)
            table.loc[row.Index, column] = str(path)
    return table


def glioma(data: Path, out: Path) -> None:
    table = read_table(data / "glioma")
    for subset in SUBSETS:
        fewer = table.drop(columns=list(set(SEQUENCES) - set(subset)))
        describe(" + ".join(subset), segment("glioma", fewer, out / "_".join(subset)))


def lung_nodule(data: Path, out: Path) -> None:
    table = read_table(data / "lung_nodule")
    cases = segment("lung_nodule", table, out / "nodules")
    describe("Nodules", cases)
    sizes = pd.cut(table["diameter_mm"], [0, 6, 10, 20, 100])
    for groups in (sizes, table["texture"]):
        print(cases["dice_nodule"].groupby(groups, observed=True).agg(["mean", "count"]).round(2))
    moved = off_centre(table, out / "crops")
    describe("Off-centre nodules", segment("lung_nodule", moved, out / "off_centre"))


if __name__ == "__main__":
    for name in sys.argv[3:] or ("glioma", "lung_nodule"):
        {"glioma": glioma, "lung_nodule": lung_nodule}[name](Path(sys.argv[1]), Path(sys.argv[2]))
