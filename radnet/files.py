"""Writing files so that none is ever half there, and users' text stays text."""

import errno
import gzip
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from radnet.errors import DiskError

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run: "=cmd" or "-cmd", but not the class "-" or the number "-1.5".
_FORMULA = r"[=@\t\r]|[+-](?![+-]*$|[\d.]+$)"
_LONGEST_STEM = 150
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 16


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digests(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file below a folder, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


@contextmanager
def new_folder(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path` only if the block succeeds."""
    partial = (within or path.parent) / _partial_name(path)
    try:
        with filling(partial, path):
            yield partial
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def filling(folder: Path, meant_for: Path) -> Iterator[None]:
    """Make a folder for the block to fill, and see that nothing in it was cut short.

    Libraries report a full disk in many ways, some only on reading their own file back. So any
    failure while the disk is full becomes a DiskError, which names the place of `meant_for`.
    """
    try:
        folder.mkdir(parents=True)
        yield
        if not all(map(_is_whole_archive, folder.rglob("*.nii.gz"))):
            raise OSError(errno.ENOSPC, "an image was cut short")
    except Exception as error:
        if _means_no_room(error) or not _has_room(folder):
            raise DiskError(next(up for up in meant_for.parents if up.name[:1] != ".")) from error
        raise


def _partial_name(path: Path) -> str:
    return f".{path.name}.{uuid.uuid4().hex[:8]}.partial"


def _is_whole_archive(path: Path) -> bool:
    """On a full disk, SimpleITK cuts a .nii.gz short without a word."""
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END) > 0
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _means_no_room(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


def _has_room(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_PROBE_BYTES))
    except OSError as error:
        return not _means_no_room(error)
    return True


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")


def replace_json(path: Path, content: Any) -> None:
    """A reader, or a run after a kill, finds the whole of the old content or of the new."""
    partial = path.with_name(_partial_name(path))
    try:
        write_json(partial, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def file_stem(text: str) -> str:
    """A file name for any text. Different texts get different names, and none leaves its folder."""
    stem = re.sub(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$', lambda m: f"%{ord(m[0]):02X}", text)
    if len(stem.encode()) > _LONGEST_STEM:
        return f"{stem[:30]}%{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return stem


def quote_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def unquote_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table in which a spreadsheet finds no formula."""
    _without_formulas(table).to_csv(path, index=False)


def csv_text(table: "pd.DataFrame") -> str:
    """What `write_csv` writes."""
    return _without_formulas(table).to_csv(index=False)


def _without_formulas(table: "pd.DataFrame") -> "pd.DataFrame":
    table = table.copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(quote_formula)
    return table.rename(columns=quote_formula)
