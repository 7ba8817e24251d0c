"""Which files a source is read from. The readers open the files that this module names."""

from pathlib import Path

from radnet.errors import CaseError
from radnet.imaging.formats.folders import files_under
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
