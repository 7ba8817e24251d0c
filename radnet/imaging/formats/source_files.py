"""The files that a source is read from: a header and its data, a folder, or a zip archive."""

import os
import zipfile
from pathlib import Path
from typing import NoReturn

from radnet.errors import CaseError
from radnet.imaging import limits
from radnet.imaging.formats.text_header import METAIMAGE_SUFFIXES, NRRD_SUFFIXES, read_text_header

_HEADER_SUFFIXES = (".hdr", ".hdr.gz")
_DATA_SUFFIXES = (".img", ".img.gz")
NIFTI_SUFFIXES = (".nii", ".nii.gz", *_HEADER_SUFFIXES, *_DATA_SUFFIXES)
IMAGE_SUFFIXES = NIFTI_SUFFIXES + NRRD_SUFFIXES + METAIMAGE_SUFFIXES


def files_read(path: Path) -> list[Path]:
    """Every file whose bytes are used when `path` is read as an image or a mask.

    Parameters
    ----------
    path
        An image file, a DICOM file, a folder or a zip archive.

    Returns
    -------
    The files in a fixed order, a header before its data files. A missing `path` raises OSError.
    A header whose data files are missing or cannot be known raises CaseError.

    Examples
    --------
    >>> files_read(Path("ct.mhd"))  # doctest: +SKIP
    [PosixPath('ct.mhd'), PosixPath('ct.raw')]
    """
    if path.is_dir():
        return files_under(path)
    path.stat()
    if not is_image_file(path):
        return [path]
    if is_nifti(path):
        return list(dict.fromkeys(nifti_files(path)))
    return list(dict.fromkeys([path, *read_text_header(path).data_files]))


def is_image_file(path: Path) -> bool:
    name = path.name.lower()
    # Some scanners call their DICOM files .img too.
    if name.endswith(".img") and _sibling(path, _HEADER_SUFFIXES) is None:
        return False
    return name.endswith(IMAGE_SUFFIXES) and path.is_file()


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def is_data_of_pair(path: Path) -> bool:
    """Whether a file is the .img of a NIfTI pair."""
    return path.name.lower().endswith(_DATA_SUFFIXES)


def stem_of(path: Path) -> str:
    """An image file's name without its one or two suffixes."""
    suffix = max((s for s in IMAGE_SUFFIXES if path.name.lower().endswith(s)), key=len)
    return path.name[: -len(suffix)]


def nifti_files(path: Path) -> tuple[Path, Path]:
    """The file with the header and the file with the voxels, which for a .nii are the same."""
    if not path.name.lower().endswith(_HEADER_SUFFIXES + _DATA_SUFFIXES):
        return path, path
    wanted = _HEADER_SUFFIXES if is_data_of_pair(path) else _DATA_SUFFIXES
    other = _sibling(path, wanted)
    if other is None:
        raise CaseError(
            f"{path.name} is one half of a pair, and {stem_of(path)}{wanted[0]} is not beside it. "
            "Copy that file too."
        )
    return (other, path) if is_data_of_pair(path) else (path, other)


def _sibling(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    """The file with the same stem and one of the suffixes, compressed like `path` if both exist."""
    ordered = suffixes[::-1] if path.suffix.lower() == ".gz" else suffixes
    spellings = (*ordered, *map(str.upper, ordered))
    candidates = (path.with_name(stem_of(path) + suffix) for suffix in spellings)
    return next(filter(Path.is_file, candidates), None)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and _may_hold_scans(path))


def _may_hold_scans(folder: Path) -> bool:
    """False for a hidden folder and for radnet's own output, whose masks are not patients."""
    return not is_hidden(folder.name) and not os.path.lexists(folder / "run.json")


def files_under(
    folder: Path, *, recursive: bool = True, skip_broken_links: bool = False
) -> list[Path]:
    """A folder's files in a fixed order, without hidden ones, following each folder link once.

    A subfolder that cannot be listed is refused, and so is a broken link: either may hold
    slices of the series.
    """
    files: list[Path] = []
    seen = set()
    for root, folders, names in os.walk(folder, onerror=_refuse_unlisted, followlinks=True):
        if (real := Path(root).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(
            name for name in folders if recursive and _may_hold_scans(Path(root, name))
        )
        files += [Path(root, name) for name in sorted(names) if not is_hidden(name)]
        if len(files) > limits.MAX_FILES:
            raise CaseError(
                f"{folder.name} holds more than {limits.MAX_FILES:,} files. "
                "Give the folder of one patient or one series."
            )
    found = [path for path in files if path.is_file()]
    if len(found) < len(files) and not skip_broken_links:
        broken = next((path for path in files if not path.exists()), None)
        if broken:
            raise CaseError(f"{broken} is a link to nothing. Fetch its file, or remove the link.")
    return found


def _refuse_unlisted(error: OSError) -> NoReturn:
    raise CaseError(
        f"{error.filename} cannot be listed ({error.strerror}). Check its permissions."
    ) from None


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def is_scan_file(path: Path) -> bool:
    """Whether a file's name says that it holds a scan, and so no table."""
    is_dicom = path.suffix.lower() == ".dcm" and path.is_file()
    return is_image_file(path) or is_archive(path) or is_dicom


def unpack_archive(archive: Path, into: Path) -> Path:
    """Unpack an archive into a folder of its name. zipfile keeps every member inside it."""
    with zipfile.ZipFile(archive) as opened:
        members = opened.infolist()
        size = sum(member.file_size for member in members)
        if len(members) > limits.MAX_FILES or size > limits.MAX_UNPACKED_BYTES:
            raise CaseError(
                f"{archive.name} holds {len(members):,} files of {size:,} bytes, and the limits "
                f"are {limits.MAX_FILES:,} and {limits.MAX_UNPACKED_BYTES:,}. Give one patient's."
            )
        if any(member.flag_bits & 1 for member in members):
            raise CaseError(f"{archive.name} needs a password. Unpack it, and give the folder.")
        try:
            opened.extractall(into / archive.name)
        except OSError as error:
            raise CaseError(
                f"{archive.name} could not be unpacked in {into.parent} ({error.strerror}). Make "
                "room there, or unpack it and give the folder."
            ) from None
    return into / archive.name
