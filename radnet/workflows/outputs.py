"""Filling `out`, all at once and without destroying anything unasked."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from radnet.bundle.manifest import library_versions
from radnet.errors import InputError
from radnet.files import file_stem, read_json, write_json
from radnet.models.chain import Prediction
from radnet.workflows.measurement import Measurements
from radnet.workflows.stages import Masked

_RECORD = "run.json"
_NAMES = (
    *(_RECORD, "model", "masks", "maps", "figures", "reports", "new_patients", "report.html"),
    *("check.html", "check.csv", "cases.csv", "features.csv", "predictions.csv", "metrics.csv"),
    *("attributions.csv", "stability.csv", "tables", "dicom"),
)


def check_out(out: Path, overwrite: bool, writes_model: bool = False) -> list[str]:
    """The earlier results that will be replaced. Call it first, so that a refusal is quick."""
    if out.exists() and not out.is_dir():
        raise InputError(f"out={out} is a file. Give a folder.")
    try:
        recorded = read_json(out / _RECORD)["outputs"]
    except (OSError, ValueError, KeyError, TypeError):
        recorded = []
    present = [name for name in _NAMES if (out / name).exists()]
    if foreign := [name for name in present if name not in recorded]:
        raise InputError(f"{out} has {foreign[0]}, which radnet did not write. Choose another out.")
    if "model" in present and not writes_model:
        raise InputError(f"{out} holds a trained model and its results. Choose another out.")
    if present and not overwrite:
        raise InputError(
            f"{out} holds the results of an earlier run. Choose another out, or add overwrite=true."
        )
    return present


@contextmanager
def writing(out: Path, overwrite: bool, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `out` if the block succeeds."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        names = [_RECORD, *sorted(path.name for path in new.iterdir())]
        record = {"settings": settings, "libraries": library_versions(), "outputs": names}
        write_json(new / _RECORD, record)
        for name in reversed(check_out(out, overwrite, "model" in names)):
            (out / name).rename(old / name)
        for name in names:
            (new / name).rename(out / name)


def copy_masks(folder: Path, masks: Mapping[str, Masked]) -> None:
    for case_id, masked in masks.items():
        (folder / "masks").mkdir(exist_ok=True)
        shutil.copyfile(masked.path, folder / "masks" / f"{file_stem(case_id)}.nii.gz")


def copy_maps(folder: Path, measured: Mapping[str, Measurements]) -> None:
    for case_id, found in measured.items():
        for name, path in found.maps.items():
            (folder / "maps" / file_stem(case_id)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / "maps" / file_stem(case_id) / name)


def prediction_table(predictions: Mapping[str, Prediction]) -> pd.DataFrame:
    """For each target the predicted class, then `prob_<target>_<class>`."""
    columns = {}
    for target, found in predictions.items():
        columns[target] = found.classes.to_numpy()
        columns |= {f"prob_{target}_{k}": v.to_numpy() for k, v in found.probabilities.items()}
    return pd.DataFrame(columns, found.classes.index).rename_axis("case_id")
