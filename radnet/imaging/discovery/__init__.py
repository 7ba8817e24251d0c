"""Cases from a scan's file, from a patient's folder, or from a folder of them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.imaging.discovery.by_products import is_organ_folder
from radnet.imaging.discovery.dicom_trees import dicom_cases
from radnet.imaging.discovery.image_files import file_cases
from radnet.imaging.formats.reading import quiet
from radnet.imaging.formats.source_files import (
    files_under,
    is_image_file,
    is_scan_file,
    stem_of,
    subfolders,
)
from radnet.imaging.names import is_non_scan_folder


def find_cases(
    folder: Path, protocol: Protocol, partial: bool = False, masks: bool = False
) -> list[Case]:
    """Every case under the folder. One that is ambiguous or incomplete has its `problem` set.

    With `partial`, a case needs only one of the channels. With `masks`, a case gets the label
    map that lies with its images, if there is just one.
    """
    if is_scan_file(folder):
        return [_single_scan(folder.absolute(), protocol)]
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a patient's folder, or a folder of them.")
    folder = folder.absolute()
    files, unlisted = _files(folder)
    images = [path for path in files if is_image_file(path)]
    found = file_cases(folder, images, protocol, partial, masks)
    with quiet():
        found += dicom_cases(folder, sorted(set(files) - set(images)), protocol, partial)
    found += [(path, Case(path.name, {}, problem=why)) for path, why in unlisted.items()]
    # A patient who has both DICOM and converted files is one case, from whichever is complete.
    fullest_last = sorted(found, key=lambda pair: -len(pair[1].images))[::-1]
    complete = {(home, case.case_id): case for home, case in fullest_last if not case.problem}
    merged = {(home, c.case_id): complete.get((home, c.case_id), c) for home, c in found}
    found = [(home, case) for (home, _), case in merged.items()]
    if not found:
        raise InputError(
            f"{folder} holds no NIfTI, NRRD, MetaImage or DICOM images. Check the path."
        )
    found += _empty_folders(folder, [home for home, _ in found])
    return sorted(_with_unique_ids(folder, found), key=lambda case: case.case_id)


def _single_scan(path: Path, protocol: Protocol) -> Case:
    channel, *others = protocol.channels
    if others:
        raise InputError(
            f"{path} is one file, and the study has {', '.join(protocol.channels)}. Give the "
            "patient's folder, or a table that says which image is which."
        )
    return Case(stem_of(path) if is_image_file(path) else path.stem, {channel: Source(path)})


def _files(folder: Path) -> tuple[list[Path], dict[Path, str]]:
    """All files, and each subfolder that failed. The file limit applies to each subfolder."""
    try:
        files = files_under(folder, recursive=False, skip_broken_links=True)
    except CaseError as error:
        raise InputError(str(error)) from None
    unlisted = {}
    for child in subfolders(folder):
        try:
            files += files_under(child, skip_broken_links=True)
        except CaseError as error:
            unlisted[child] = str(error)
    return files, unlisted


def _empty_folders(folder: Path, homes: list[Path]) -> list[tuple[Path, Case]]:
    """A failed case for each patient's folder without images, so that none is silently lost."""
    if folder in homes:
        return []
    used = {home.relative_to(folder).parts[0] for home in homes}
    problem = "its folder holds no NIfTI, NRRD, MetaImage or DICOM images. Add them, or remove it."
    return [
        (child, Case(child.name, {}, problem=problem))
        for child in subfolders(folder)
        if child.name not in used
        and not (is_non_scan_folder(child.name) or is_organ_folder(child.name))
    ]


def _with_unique_ids(folder: Path, found: list[tuple[Path, Case]]) -> list[Case]:
    counts = Counter(case.case_id.casefold() for _, case in found)
    taken: Counter[str] = Counter()
    cases = []
    for home, case in found:
        name = case.case_id
        if counts[name.casefold()] > 1:
            name = "_".join(dict.fromkeys((*home.relative_to(folder).parts, name)))
        taken[name.casefold()] += 1
        repeat = taken[name.casefold()]
        cases.append(replace(case, case_id=name if repeat == 1 else f"{name}_{repeat}"))
    return cases
