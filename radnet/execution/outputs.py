"""Filling `out`, all at once and without destroying anything unasked."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from radnet.errors import InputError
from radnet.execution import run_record
from radnet.execution.staging import Staging
from radnet.files import filling
from radnet.text import first_names

_NAMES = (
    *("model", "masks", "maps", "figures", "reports", "new_patients", "report.html"),
    *("check.html", "check.csv", "cases.csv", "features.csv", "predictions.csv", "metrics.csv"),
    *("attributions.csv", "stability.csv", "tables", "dicom", "manuscript.docx"),
)
# `radnet check` writes this for the user to fill in, so it is theirs from the start.
_USERS_TABLE = "cohort.csv"
_SHOWN_NAMES = 10


def check_out(
    out: Path | None, overwrite: bool, writes_model: bool = False, also_writes: Sequence[str] = ()
) -> None:
    """Refuse an `out` that cannot take the results. Call it first, so that a refusal is quick."""
    if out is None:
        return
    require_writable(out)
    staging = Staging(out)
    if staging.scratch.exists():
        with staging.lock:
            _recover(staging)
    _replaced(out, overwrite, ["model"] * writes_model + list(also_writes))


def require_writable(out: Path) -> None:
    """Refuse an `out` that a trial write fails in. Permissions miss a read-only disk."""
    whole = Path(os.path.normpath(out.absolute()))
    nearest = next((up for up in (whole, *whole.parents) if os.path.lexists(up)), whole)
    if not nearest.is_dir():
        what = "a file" if nearest.exists() else "missing, or a broken link"
        where = "" if nearest == whole else f" lies in {nearest}, which"
        raise InputError(f"out={out}{where} is {what}. Give a folder.")
    try:
        with tempfile.TemporaryDirectory(prefix=".radnet.", dir=nearest) as probe:
            (folder := probe / whole.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
            with Staging(folder).lock:
                (folder / run_record.NAME).write_text("{}")
    except OSError as error:
        raise InputError(
            f"out={out} cannot be written ({nearest}: {error.strerror}). Choose another out."
        ) from error


def refuse_replacing(out: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse a run that reads files or folders which its results would replace in `out`."""
    if out is None:
        return
    root = Path(os.path.realpath(out))
    recorded = (run_record.read(out) or {}).keys() - {_USERS_TABLE}
    if not (files := [root / name for name in recorded if (root / name).exists()]):
        return
    replaced = {*files, *(up for file in files for up in file.parents if root in up.parents)}
    if root / "model" in replaced:
        # A run's folder may be given for its model.
        replaced.add(root)

    def is_replaced(path: Path) -> bool:
        links = (one for one in path.rglob("*") if one.is_symlink()) if path.is_dir() else ()
        return any(Path(os.path.realpath(one)) in replaced for one in (path, *links))

    if lost := [str(path) for path in dict.fromkeys(inputs) if is_replaced(path)]:
        raise InputError(
            f"This run reads {first_names(lost, _SHOWN_NAMES)}, which overwriting {out} would "
            "replace. Choose another out."
        )


@contextmanager
def writing(out: Path, overwrite: bool, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `out` if the block succeeds.

    Where they cannot, they are kept in a folder of their own, which the error names.
    """
    out.mkdir(parents=True, exist_ok=True)
    staging = Staging(out)
    with staging.lock:
        _recover(staging)
        try:
            with filling(staging.new, staging.new):
                yield staging.new
                written = run_record.write(staging.new, settings)
        except BaseException:
            staging.discard()
            raise
        try:
            staging.exchange(_replaced(out, overwrite, list(written)), written)
        except InputError as error:
            # The folder has changed since `check_out`, and this run may have taken hours.
            raise InputError(f"{error} This run's results are in {staging.set_aside()}.") from error
        except OSError as error:
            raise InputError(
                f"The results could not be moved into {out} ({error}). Close any program that has "
                f"a file open there. This run's results are in {staging.set_aside()}."
            ) from error
        staging.discard()


def _recover(staging: Staging) -> None:
    try:
        staging.recover()
    except OSError as error:
        raise InputError(
            f"An earlier run stopped while writing to {staging.out}, and that cannot be undone "
            f"({error}). Close any program that has a file open there, or choose another out."
        ) from error


def _replaced(out: Path, overwrite: bool, written: Sequence[str]) -> list[str]:
    """The files of an earlier run that must make way for those `written`."""
    record = run_record.read(out)
    recorded = {name: digest for name, digest in (record or {}).items() if name != _USERS_TABLE}
    if record is None and os.path.lexists(out / run_record.NAME):
        raise InputError(
            f"{out} has a {run_record.NAME} that is edited, or not from this version of radnet, "
            "so radnet cannot tell its own files there from yours. Choose another out, or "
            "remove those results yourself."
        )
    tops = dict.fromkeys(name.split("/")[0] for name in (*_NAMES, *recorded, *written))
    present = list(run_record.contents(out, tops, recorded))
    foreign = [name for name in present if name not in recorded]
    changed = [
        name
        for name in present
        if name in recorded and not run_record.is_unchanged(out / name, recorded[name])
    ]
    findings = [
        f"{first_names(names, _SHOWN_NAMES)}, which {finding}"
        for names, finding in (
            (foreign, "radnet did not write"),
            (changed, "changed after the run"),
        )
        if names
    ]
    if findings:
        raise InputError(
            f"{out} has {', and '.join(findings)}. radnet replaces only its own, unchanged files. "
            "Move yours elsewhere, or choose another out."
        )
    if _has_model(present) and not _has_model(written):
        raise InputError(f"{out} holds a trained model and its results. Choose another out.")
    if record is None:
        return []
    if not overwrite:
        raise InputError(
            f"{out} holds the results of an earlier run. Choose another out, or add overwrite=true."
        )
    return [run_record.NAME, *present]


def _has_model(names: Iterable[str]) -> bool:
    return any(name.split("/")[0] == "model" for name in names)
