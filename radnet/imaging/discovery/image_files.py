"""Cases among NIfTI, NRRD and MetaImage files, by the field's conventions and everyday names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.imaging import names
from radnet.imaging.discovery.by_products import (
    Derivation,
    derivation,
    is_copy,
    is_organ_folder,
    is_organ_name,
    is_organ_of,
)
from radnet.imaging.discovery.dataset import DatasetJson
from radnet.imaging.discovery.mask_files import MaskFiles
from radnet.imaging.formats.source_files import is_data_of_pair, stem_of

# The case, what else the name says, and the image.
_BIDS = re.compile(r"(sub-[^\W_]+(?:_ses-[^\W_]+)?)((?:_[a-z]+-[^\W_]+)*)_([^\W_]+)")
_BRATS = re.compile(r"(brats.+\d)()[_-](t1|t1ce|t2|flair|t1[nc]|t2[wf]|seg)", re.IGNORECASE)


@dataclass(frozen=True)
class _ImageFile:
    path: Path
    stem: str
    # The case's folder: the nearest one above it that is not a grouping folder such as `anat`.
    home: Path
    # The part of the name that identifies the patient.
    identity: str
    kind: str | None
    # The channels that it could be.
    channels: tuple[str, ...]
    # Whether the name follows BIDS, BraTS or nnU-Net, so that `identity` is surely a case's id.
    conventional: bool = False
    # Whether it is taken for the channel only because the protocol has no other.
    guessed: bool = False
    # Its place in a 4D file, which is listed once for each of its volumes.
    volume: str | None = None
    derivation: Derivation | None = None


def file_cases(
    root: Path, paths: Sequence[Path], protocol: Protocol, partial: bool, masks: bool
) -> list[tuple[Path, Case]]:
    """Each case, with the folder that it is in."""
    homes: dict[Path, list[_ImageFile]] = defaultdict(list)
    dataset_beside = cache(DatasetJson.beside)
    # An .img is read through its .hdr.
    paths = [path for path in paths if not is_data_of_pair(path)]
    stems: dict[Path, set[str]] = defaultdict(set)
    for path in paths:
        stems[path.parent].add(stem_of(path))
    skipped = {folder for folder in stems if _holds_no_scans(folder, root, stems[folder])}
    for path in (path for path in paths if path.parent not in skipped):
        home = names.case_folder(path.parent, root, list(protocol.channels))
        listed = _dataset_files(path, home, protocol, dataset_beside(path.parent))
        for file in listed or [_image_file(path, home, protocol, stems[path.parent])]:
            if file.kind != "mask":
                homes[home].append(file)
    mask_files = MaskFiles(root, paths if masks else [], stems, protocol)
    cases = []
    for home, files in homes.items():
        groups = _patients(files, protocol)
        for identity, group in groups.items():
            alone = len(groups) == 1
            case = _case(_case_id(root, home, identity, alone=alone), group, protocol, partial)
            cases.append((home, mask_files.assign(case, home, identity, alone=alone)))
    return cases


def _holds_no_scans(folder: Path, root: Path, stems: Collection[str]) -> bool:
    parts = folder.relative_to(root).parts
    if any(names.is_non_scan_folder(part) or is_organ_folder(part) for part in parts):
        return True
    return bool(parts) and is_organ_folder(folder.name, stems)


def _dataset_files(
    path: Path, home: Path, protocol: Protocol, dataset: DatasetJson | None
) -> list[_ImageFile]:
    """The entry of an nnU-Net file, or one for each volume of a Decathlon file. Else empty."""
    stem = stem_of(path)
    numbered = re.fullmatch(r"(.+)_(000\d)", stem)
    if numbered and path.with_name(f"{numbered[1]}_0000{path.name[len(stem) :]}").exists():
        order = dataset.channels(protocol) if dataset else list(protocol.channels)
        channels = tuple(filter(None, order[int(numbered[2]) :][:1]))
        return [_ImageFile(path, stem, home, numbered[1], None, channels, conventional=True)]
    if dataset is None or not re.fullmatch("imagesT[rs]", path.parent.name):
        return []
    file = _ImageFile(path, stem, home, stem, None, (), conventional=True)
    several = len(dataset.titles) > 1
    return [
        replace(file, channels=(channel,) if channel else (), volume=str(at) if several else None)
        for at, channel in enumerate(dataset.channels(protocol))
    ]


def _image_file(
    path: Path, home: Path, protocol: Protocol, siblings: Collection[str]
) -> _ImageFile:
    """Describe a file. A copy or a map takes the patient and sequence of its original scan."""
    stem = stem_of(path)
    derived = derivation(stem, siblings)
    original = _parse_name(path, derived.original, home, protocol)
    file = replace(original, stem=stem, derivation=derived)
    return file if derived.is_scan else replace(file, channels=())


def _parse_name(path: Path, stem: str, home: Path, protocol: Protocol) -> _ImageFile:
    channels = protocol.channels
    if convention := _BIDS.fullmatch(stem) or _BRATS.fullmatch(stem):
        identity, entities, words = convention.groups()
        kind = names.kind_of(words)
        if kind == "t1" and _bids_contrast(entities):
            kind = "t1c"
        if re.search(r"_part-(phase|real|imag)", entities):
            return _ImageFile(path, stem, home, identity, "other", (), conventional=True)
        matches = names.channels_for(kind, words, channels)
        return _ImageFile(path, stem, home, identity, kind, matches, conventional=True)

    identity, words = names.split_name(stem, list(channels))
    stated = names.kind_of(stem)
    kind = stated if stated in ("mask", "other") else names.kind_of(words) or stated
    matches = names.channels_for(kind, stem, channels)
    if kind is None and not matches:
        sorting = " ".join(path.parent.relative_to(home).parts)
        kind = names.kind_of(sorting)
        matches = names.channels_for(kind, sorting, channels)
    if not matches and kind is None and len(channels) == 1:
        return _ImageFile(path, stem, home, identity, kind, tuple(channels), guessed=True)
    return _ImageFile(path, stem, home, identity, kind, matches)


def _bids_contrast(entities: str) -> bool:
    labels = dict(re.findall(r"_([a-z]+)-([^\W_]+)", entities.lower()))
    if "ce" in labels:
        return not names.denies_contrast(labels["ce"])
    return names.kind_of(f"t1 {labels.get('acq', '')}") == "t1c"


def _patients(files: Sequence[_ImageFile], protocol: Protocol) -> dict[str, list[_ImageFile]]:
    """One folder's files by patient.

    Names that differ are different patients, unless they look like a converter's names for one
    patient's series (`5_T1_AX`, `7_FLAIR_SAG`): then no name has two channels, and none has
    an id of its own in front.
    """
    # Beside a plain ct.nii.gz, a file with an unrecognised name is not a second patient.
    if any(file.kind and file.channels and not file.identity for file in files):
        files = [replace(f, channels=()) if f.guessed else f for f in files]
    files = _without_unnamed_by_products(files)
    groups: dict[str, list[_ImageFile]] = defaultdict(list)
    for file in files:
        groups[file.identity].append(file)
    used = {name: group for name, group in groups.items() if any(f.channels for f in group)}
    sizes = [len({c for file in group for c in file.channels}) for group in used.values()]
    ids = {names.leading_identity(f.stem) for f in files if f.channels} - {""}
    several = (
        any(file.conventional for file in files)
        or len(protocol.channels) in sizes
        or sum(size > 1 for size in sizes) > 1
        or len(ids) > 1
    )
    if not several:
        return {next(iter(used)) if len(used) == 1 else "": list(files)}
    used = used or groups
    # Unrecognised files are kept, so that data.choose can still name one.
    others = [file for name, group in groups.items() if name not in used for file in group]
    return {
        name: group + [file for file in others if file.identity.startswith(name)]
        for name, group in used.items()
    }


def _without_unnamed_by_products(files: Sequence[_ImageFile]) -> list[_ImageFile]:
    """Beside the scan `P1_ct`, none of `P1_liver`, `liver`, `P1_bet` and `stripped` is a scan."""
    scans = [f for f in files if f.channels and not is_organ_name(f.stem) and not is_copy(f.stem)]
    called = {name for file in scans for name in (file.identity, file.stem)}
    # Names such as `head` are by-products only if another file is clearly the scan.
    confident = any(not f.guessed or not f.identity or re.search(r"\d", f.stem) for f in scans)

    def is_by_product(file: _ImageFile) -> bool:
        if is_copy(file.stem):
            alone_with_scan = len(scans) == 1 and not re.search(r"\d", file.stem)
            return file.identity in called or (confident and alone_with_scan)
        return is_organ_of(file.stem, called) or (confident and is_organ_name(file.stem))

    return [replace(f, channels=()) if f.guessed and is_by_product(f) else f for f in files]


def _case_id(root: Path, home: Path, identity: str, *, alone: bool) -> str:
    folders = home.relative_to(root).parts or (root.name,)
    if identity and (home == root or not alone or identity.startswith("sub-")):
        return identity
    return home.name if identity.startswith(home.name) else "_".join(folders)


def _case(case_id: str, files: Sequence[_ImageFile], protocol: Protocol, partial: bool) -> Case:
    optional = partial and any(file.channels for file in files)
    images, problems = {}, []
    for channel in protocol.channels:
        matches = _one_of_each_scan([file for file in files if channel in file.channels])
        finding = f"could be {channel}"
        choice = protocol.choose.get(channel)
        if choice is not None:
            chosen = names.match_choice(
                choice, {file: (file.stem, file.path.name) for file in files}
            )
            # A number that names no file is a volume in a 4D file.
            if chosen or not choice.isdecimal():
                matches, finding = chosen, f"are called {choice!r}"
        if len(matches) == 1:
            images[channel] = Source(matches[0].path, matches[0].volume)
        elif matches or choice is not None or not optional:
            listed = ", ".join({str(f.path.relative_to(f.home)): None for f in matches or files})
            problems.append(
                f"{len(matches) or 'no'} files {finding}. Choose among {listed} by part of the "
                f"name, as +data.choose.{channel}=..., or list the files in a table."
            )
    return Case(case_id, images, problem=" ".join(problems) or None)


def _one_of_each_scan(files: Sequence[_ImageFile]) -> list[_ImageFile]:
    """Without the copies and later echoes of a scan, except that each echo of a T2 stays.

    The first echo of a dual-echo T2 is weighted by proton density, so there the user must choose.
    """
    ranked: dict[object, list[tuple[tuple[int, int], _ImageFile]]] = defaultdict(list)
    for file in files:
        derived = file.derivation or Derivation(file.stem)
        scan = (file.path.parent, derived.original, derived.echo if file.kind == "t2" else None)
        ranked[scan].append(((derived.echo, derived.rank), file))
    return [
        file
        for copies in ranked.values()
        for rank, file in copies
        if rank == min(other for other, _ in copies)
    ]
