"""The files under a folder, or in a zip archive."""

import os
import zipfile
from pathlib import Path
from typing import NoReturn

from radnet.errors import CaseError
from radnet.imaging import limits


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and _may_hold_scans(path))


def _may_hold_scans(folder: Path) -> bool:
    """The masks and maps among radnet's own results are no patients."""
    return not is_hidden(folder.name) and not os.path.lexists(folder / "run.json")


def files_under(
    folder: Path, *, recursive: bool = True, skip_broken_links: bool = False
) -> list[Path]:
    """In a fixed order, without hidden files, and following each link to a folder once.

    A subfolder that cannot be listed is refused, and so is a link to nothing: either may hold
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


def unpacked(archive: Path, into: Path) -> Path:
    """A folder with the archive's name and its files. zipfile lets none of them leave it."""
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
