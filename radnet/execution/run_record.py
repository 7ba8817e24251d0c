"""run.json, which tells the files that radnet wrote from everything else in an output folder."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any

from radnet.files import file_digest, folder_digests

NAME = "run.json"
# File managers, editors and office programs leave these beside any file.
_SYSTEM_PREFIXES = (".", "~$")
_SYSTEM_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "icon\r")
_LIBRARIES = (
    *("radnet", "numpy", "scipy", "pandas", "numba", "scikit-learn", "skops", "statsmodels"),
    *("simpleitk", "nibabel", "pydicom", "python-gdcm", "deepbet", "scikit-image", "pywavelets"),
    *("torch", "monai", "pytorch-lightning", "nnunetv2", "transformers", "pyradiomics-bhklab"),
    *("xgboost", "xgboost-cpu", "lightgbm", "catboost", "imbalanced-learn", "optuna"),
    *("shap", "lime", "captum", "gseapy"),
)


def library_versions() -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    versions = {name: found.version for name, found in installed.items() if found}
    return {"python": platform.python_version()} | versions


def write(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    """Record every file in `folder`. Returns their SHA-256 digests by relative path."""
    files = folder_digests(folder)
    (folder / NAME).write_text(_text(settings, library_versions(), files), encoding="utf-8")
    return files


def read(folder: Path) -> dict[str, str] | None:
    """The recorded digests, or None unless run.json is there just as `write` left it."""
    path = folder / NAME
    if path.is_symlink() or not path.is_file():
        return None
    try:
        text = path.read_text(encoding="utf-8")
        record = json.loads(text)
        intact = text == _text(record["settings"], record["libraries"], record["files"])
    except (ValueError, KeyError, TypeError):
        return None
    return record["files"] if intact and all(map(_stays_inside, record["files"])) else None


def is_unchanged(path: Path, digest: str) -> bool:
    return not path.is_symlink() and path.is_file() and file_digest(path) == digest


def contents(folder: Path, names: Iterable[str], recorded: Mapping[str, str]) -> Iterator[str]:
    """The files, links and empty folders at or below `names`, except system files.

    Links are not followed. A folder of recorded files that has since been emptied does not count.
    """
    emptied = {str(up) for name in recorded for up in PurePosixPath(name).parents}

    def below(name: str) -> Iterator[str]:
        path = folder / name
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            yield name
        elif path.is_dir():
            children = sorted(child.name for child in path.iterdir())
            if not children and name not in emptied:
                yield name
            for child in children:
                if f"{name}/{child}" in recorded or not _is_system_file(child):
                    yield from below(f"{name}/{child}")

    for name in names:
        yield from below(name)


def _text(settings: Mapping[str, Any], libraries: Any, files: Mapping[str, str]) -> str:
    """The text of run.json, which ends with a hash of the rest of its content."""
    record = {"settings": settings, "libraries": libraries, "files": files}
    digest = hashlib.sha256(json.dumps(record).encode()).hexdigest()
    return json.dumps(record | {"sha256": digest}, indent=1)


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _is_system_file(name: str) -> bool:
    return name.startswith(_SYSTEM_PREFIXES) or name.lower() in _SYSTEM_NAMES
