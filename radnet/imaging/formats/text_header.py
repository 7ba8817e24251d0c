"""The text header of an NRRD or MetaImage file, and the files in which ITK finds its voxels."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NoReturn

from radnet.errors import CaseError
from radnet.imaging import limits

NRRD_SUFFIXES = (".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")

_LONGEST_LINE = 1 << 20
# A file name with one printf field for the slice's number, such as slice%03d.raw.
_NUMBERED = re.compile(r"[^%]*%\d{0,2}d[^%]*")


@dataclass(frozen=True)
class TextHeader:
    # Under lower-case names without spaces.
    fields: dict[str, str]
    # The files that hold the voxels, in order: the header's own file, or detached ones.
    data_files: list[Path]
    # Where the voxels start in each of them.
    data_start: int = 0
    # Whether each holds a MetaImage's zlib or gzip stream.
    deflated: bool = False
    # NRRD's `key:=value` pairs, in which 3D Slicer describes segments.
    pairs: dict[str, str] = field(default_factory=dict)


def is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in NRRD_SUFFIXES


def read_text_header(path: Path) -> TextHeader:
    """Raises CaseError if the header is cut short, or a data file is missing or cannot be named."""
    with path.open("rb") as file:
        header = _nrrd_header(path, file) if is_nrrd(path) else _metaimage_header(path, file)
    for data in header.data_files:
        if not data.is_file():
            raise CaseError(
                f"{path.name} keeps its voxels in {data}, which does not exist. Copy that file "
                "too, or correct its name in the header."
            )
    return header


def _nrrd_header(path: Path, file: BinaryIO) -> TextHeader:
    fields: dict[str, str] = {}
    pairs: dict[str, str] = {}
    listed: list[str] = []
    while line := (raw := file.readline(_LONGEST_LINE)).rstrip(b"\r\n"):
        if fields.get("datafile", "").startswith("LIST"):
            listed.append(os.fsdecode(line))
        elif entry := re.fullmatch(rb"([^#].*?):([ =])(.*)", line):
            key = entry[1].decode(errors="replace")
            if entry[2] == b"=":
                pairs[key] = entry[3].decode(errors="replace")
            else:
                fields[key.replace(" ", "").lower()] = os.fsdecode(entry[3].strip())
    stated = fields.get("datafile")
    if stated is None:
        if not raw:
            _refuse_truncated(path)
        return TextHeader(fields, [path], file.tell(), pairs=pairs)
    if stated == "-" or stated.startswith("SKIPLIST"):
        _refuse_form(path, stated)
    if re.search(r"%\d*d", stated):
        pattern, *numbers = stated.split()
        listed = _numbered(path, stated, pattern, numbers[:3])
    elif not stated.startswith("LIST"):
        listed = [stated]
    return TextHeader(fields, _beside(path, listed), pairs=pairs)


def _metaimage_header(path: Path, file: BinaryIO) -> TextHeader:
    fields: dict[str, str] = {}
    key = ""
    while key != "ElementDataFile":
        if not (line := file.readline(_LONGEST_LINE)):
            _refuse_truncated(path)
        if entry := re.fullmatch(rb"(.*?)[:=][:=\s]*(.*)", line.strip()):
            key = entry[1].decode(errors="replace").strip()
            fields[key.lower()] = os.fsdecode(entry[2])
    stated = fields["elementdatafile"]
    deflated = fields.get("compresseddata", "").startswith(("T", "t", "1"))
    if stated in ("LOCAL", "Local", "local"):
        return TextHeader(fields, [path], file.tell(), deflated)
    if stated.startswith("LIST"):
        *lines, unended = file.read().split(b"\n")
        # ITK would skip the last file, and leave its slice uninitialised.
        if unended.strip():
            raise CaseError(f"{path.name} has no line break after its last file name. Add one.")
        listed = [os.fsdecode(line.rstrip()) for line in lines if line.strip()]
    elif "%" in stated:
        listed = _metaimage_slices(path, stated, fields.get("dimsize", "").split()[-1:])
    else:
        # ITK falls back on a compressed copy of the file.
        names = (stated + suffix for suffix in ("", ".gz", ".Z"))
        listed = [next((name for name in names if (path.parent / name).is_file()), stated)]
        deflated |= listed != [stated]
    return TextHeader(fields, _beside(path, listed), deflated=deflated)


def _metaimage_slices(path: Path, stated: str, depth: Sequence[str]) -> list[str]:
    """The files of `pattern [first [last step]]`. Without a step, ITK's own guess is not 1."""
    pattern, *numbers = stated.rsplit(maxsplit=3)
    if len(numbers) < 2 and depth and all(word.isdecimal() for word in (*numbers, *depth)):
        first = int(numbers[0]) if numbers else 1
        numbers = [str(first), str(first + int(depth[0]) - 1), "1"]
    # ITK counts a MetaImage's slices upwards only.
    if numbers and numbers[-1].startswith("-"):
        _refuse_form(path, stated)
    return _numbered(path, stated, pattern, numbers)


def _numbered(path: Path, stated: str, pattern: str, numbers: Sequence[str]) -> list[str]:
    whole = len(numbers) == 3 and all(re.fullmatch(r"-?\d{1,9}", word) for word in numbers)
    if not whole or not _NUMBERED.fullmatch(pattern) or int(numbers[2]) == 0:
        _refuse_form(path, stated)
    first, last, step = map(int, numbers)
    series = range(first, last + (1 if step > 0 else -1), step)
    if not 0 < len(series) <= limits.MAX_FILES:
        _refuse_form(path, stated)
    return [pattern % number for number in series]


def _beside(path: Path, names: Sequence[str]) -> list[Path]:
    if not names:
        _refuse_truncated(path)
    return [path.parent / name for name in names]


def _refuse_truncated(path: Path) -> NoReturn:
    raise CaseError(
        f"{path.name} is truncated, damaged or not what its name says: its header does not lead "
        "to any voxels. Copy or export it again."
    )


def _refuse_form(path: Path, stated: str) -> NoReturn:
    raise CaseError(
        f"{path.name} gives its data files as {stated!r}, which does not say which files they "
        "are. Give one name, a LIST, or a pattern with its first number, last number and step, "
        "as in 'slice%03d.raw 1 40 1'."
    )
