"""Filling `out`, all at once and without destroying anything unasked."""

import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from radnet.bundle.manifest import library_versions
from radnet.errors import InputError
from radnet.files import file_stem, new_folder, read_json, write_json

if TYPE_CHECKING:
    from radnet.workflows.measurement import Measurements
    from radnet.workflows.stages import Masked

_RECORD = "run.json"
_SCRATCH = ".partial"
_NAMES = (
    *(_RECORD, "model", "masks", "maps", "figures", "reports", "new_patients", "report.html"),
    *("check.html", "check.csv", "cases.csv", "features.csv", "predictions.csv", "metrics.csv"),
    *("attributions.csv", "stability.csv", "tables", "dicom"),
)


def check_out(out: Path, overwrite: bool, writes_model: bool = False) -> None:
    """Call it first, so that a refusal is quick."""
    if out.exists() and not out.is_dir():
        raise InputError(f"out={out} is a file. Give a folder.")
    if (out / _SCRATCH).exists():
        with _turn(out):
            pass
    _replaced(out, overwrite, ["model"] * writes_model)


@contextmanager
def writing(out: Path, overwrite: bool, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `out` if the block succeeds.

    The results count once run.json has arrived, which comes last. Until then they can be undone.
    """
    with _turn(out) as (new, old):
        with new_folder(new) as folder:
            yield folder
            names = [_RECORD, *sorted(path.name for path in folder.iterdir())]
            record = {"settings": settings, "libraries": library_versions(), "outputs": names}
            write_json(folder / _RECORD, record)
        try:
            replaced = _replaced(out, overwrite, names)
        except InputError as error:
            # Another run got there first. This one may have taken hours.
            kept = new.rename(out / f"run-{uuid.uuid4().hex[:8]}")
            raise InputError(f"{error} This run's results are in {kept}.") from error
        old.mkdir()
        for name in replaced:
            (out / name).rename(old / name)
        for name in reversed(names):
            (new / name).rename(out / name)


def _replaced(out: Path, overwrite: bool, names: Sequence[str]) -> list[str]:
    """The earlier results that must make way for `names`, run.json first."""
    try:
        recorded = _recorded(out)
    except (OSError, ValueError, KeyError, TypeError):
        recorded = []
    candidates = dict.fromkeys((*_NAMES, *recorded, *names))
    present = [name for name in candidates if (out / name).exists()]
    if foreign := [name for name in present if name not in recorded]:
        raise InputError(f"{out} has {foreign[0]}, which radnet did not write. Choose another out.")
    if "model" in present and "model" not in names:
        raise InputError(f"{out} holds a trained model and its results. Choose another out.")
    if present and not overwrite:
        raise InputError(
            f"{out} holds the results of an earlier run. Choose another out, or add overwrite=true."
        )
    return present


def _recorded(folder: Path) -> list[str]:
    """The names in run.json. Nothing that it says leads out of the folder."""
    names = read_json(folder / _RECORD)["outputs"]
    return [name for name in names if name == file_stem(name) != ""]


@contextmanager
def _turn(out: Path) -> Iterator[tuple[Path, Path]]:
    """Wait for any other writer of `out`. Yields the places for the new results and the old."""
    scratch = out.absolute() / _SCRATCH
    new, old = scratch / "new", scratch / "old"

    def undo() -> None:
        """A kill at any step of this leaves a state from which it can start again."""
        if (new / _RECORD).exists():
            for name in _recorded(new):
                if not (new / name).exists() and (out / name).exists():
                    (out / name).rename(new / name)
            for path in sorted(old.glob("*"), key=lambda path: path.name == _RECORD):
                path.rename(out / path.name)
            (new / _RECORD).unlink()
        shutil.rmtree(scratch, ignore_errors=True)

    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        undo()
        try:
            yield new, old
        finally:
            undo()


def copy_masks(folder: Path, masks: Mapping[str, "Masked"]) -> None:
    for case_id, masked in masks.items():
        (folder / "masks").mkdir(exist_ok=True)
        shutil.copyfile(masked.path, folder / "masks" / f"{file_stem(case_id)}.nii.gz")


def copy_maps(folder: Path, measured: Mapping[str, "Measurements"]) -> None:
    for case_id, found in measured.items():
        for name, path in found.maps.items():
            (folder / "maps" / file_stem(case_id)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / "maps" / file_stem(case_id) / name)
