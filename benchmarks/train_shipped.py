"""Train what checkpoints/ holds.

    python -m benchmarks.train_shipped DATA OUT glioma
    python -m benchmarks.train_shipped DATA OUT lung_nodule

OUT/model is then what checkpoints/<name>/model holds. A stopped training resumes.
"""

import sys
from pathlib import Path

import pandas as pd

from radnet.cli import main

COHORTS = {"glioma": ("glioma", "glioma_2021"), "lung_nodule": ("lung_nodule", "chest_tumours")}
IMAGES = ("t1", "t1c", "t2", "flair", "ct", "mask")
NETWORK = {"filters": "[16,32,64,96]", "folds": 3}
SEGMENTERS = {
    "glioma": {
        "symmetry": True,
        "refine": True,
        "steps": 7200,
        "channel_dropout": 0.5,
        "transplants": 0.3,
        "threshold": 0.38,
        "confidence_share": 0.8,
        "review_above": 0.15,
        "smallest_inner": 300,
    },
    # This seed puts the two whole chests in different folds, so that every network sees one.
    "lung_nodule": {"chest": True, "soft_tissue": True, "steps": 9000, "batch_size": 8, "seed": 2},
}
NOTE = (
    "This model predicts radiologists' suspicion, not pathology: 'malignant' is the vote of "
    "LIDC-IDRI's readers from the image alone. A high probability is no diagnosis of cancer, and a "
    "low one does not rule it out."
)
CLASSIFIER = ("validation=cv", "features=filtered", "deep=none", f'note="{NOTE}"')


def read_table(*folders: Path) -> pd.DataFrame:
    """The cohorts of these folders as one, with whole paths."""
    tables = [pd.read_csv(folder / "cohort.csv") for folder in folders]
    for folder, table in zip(folders, tables, strict=True):
        for column in table.columns.intersection(IMAGES):
            table[column] = [str(folder.absolute() / name) for name in table[column]]
        table["patient_id"] = table.get("patient_id", table["case_id"])
    return pd.concat(tables, ignore_index=True)


def run(command: str, preset: str, table: pd.DataFrame, out: Path, *overrides: str) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path := out.with_name(f"{out.name}.csv"), index=False)
    given = [f"data={preset}", f"data.table={path}", f"out={out}", "overwrite=true", *overrides]
    if main([command, *given]) == 2:
        sys.exit(2)


def train_segmenter(name: str, data: Path, out: Path) -> None:
    table = read_table(*(data / folder for folder in COHORTS[name]))
    # A scan with a point would be cut to a box around it, and the whole chests are wanted.
    table = table.drop(columns=table.filter(like="point_").columns)
    settings = [f"segmenter.{key}={value}" for key, value in (NETWORK | SEGMENTERS[name]).items()]
    run("segment", name, table, out, "segmenter=monai", *settings)


def train_lung_model(data: Path, out: Path) -> None:
    """The classifier learns from the nodules' crops, each with its out-of-fold mask."""
    train_segmenter("lung_nodule", data, segmenter := out.with_name(f"{out.name}_segmenter"))
    table = read_table(data / "lung_nodule")[["case_id", "patient_id", "ct", "mask", "malignancy"]]
    run("train", "lung_nodule", table, out, f"segmenter.path={segmenter}", *CLASSIFIER)


if __name__ == "__main__":
    data, out, name = sys.argv[1:]
    if name == "lung_nodule":
        train_lung_model(Path(data), Path(out))
    else:
        train_segmenter(name, Path(data), Path(out))
