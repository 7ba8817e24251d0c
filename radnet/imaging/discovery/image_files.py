"""Cases among NIfTI, NRRD and MetaImage files, by the field's conventions and everyday names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.imaging import names
from radnet.imaging.discovery.dataset import Dataset
from radnet.imaging.discovery.mask_files import MaskFiles
from radnet.imaging.source_files import is_data_of_pair, stem_of

# The case, what else the name says, and the image.
_BIDS = re.compile(r"(sub-[^\W_]+(?:_ses-[^\W_]+)?)((?:_[a-z]+-[^\W_]+)*)_([^\W_]+)")
_BRATS = re.compile(r"(brats.+\d)()[_-](t1|t1ce|t2|flair|t1[nc]|t2[wf]|seg)", re.IGNORECASE)


@dataclass(frozen=True)
class _File:
    path: Path
    stem: str
    # The nearest folder above it that is not there only to sort images.
    home: Path
    # What the name says about the patient.
    identity: str
    kind: str | None
    # The channels that it could be.
    channels: tuple[str, ...]
    # Whether a convention, and not a guess, says that `identity` is a case of its own.
    conventional: bool = False
    # Whether it is taken for the channel only because the protocol has no other.
    guessed: bool = False
    # Its place in a 4D file, which is listed once for each of its volumes.
    volume: str | None = None


def file_cases(
    root: Path, paths: Sequence[Path], protocol: Protocol, partial: bool, masks: bool
) -> list[tuple[Path, Case]]:
    """Each case, with the folder that it is in."""
    homes: dict[Path, list[_File]] = defaultdict(list)
    dataset_beside = cache(Dataset.beside)
    # An .img is read through its .hdr.
    paths = [path for path in paths if not is_data_of_pair(path)]
    for path in paths:
        if any(map(names.is_side_folder, path.relative_to(root).parts[:-1])):
            continue
        home = names.home_of(path.parent, root, list(protocol.channels))
        listed = _listed(path, home, protocol, dataset_beside(path.parent))
        for file in listed or [_described(path, home, protocol)]:
            if file.kind != "mask":
                homes[home].append(file)
    mask_files = MaskFiles(root, paths if masks else [], protocol)
    cases = []
    for home, files in homes.items():
        groups = _patients(files, protocol)
        for identity, group in groups.items():
            case_id = _case_id(root, home, identity, alone=len(groups) == 1)
            case = _case(case_id, group, protocol, partial)
            cases.append((home, mask_files.given_to(case, home, identity)))
    return cases


def _listed(path: Path, home: Path, protocol: Protocol, dataset: Dataset | None) -> list[_File]:
    """nnU-Net's numbered file, or the volumes of the Decathlon's. Nothing for any other."""
    stem = stem_of(path)
    numbered = re.fullmatch(r"(.+)_(000\d)", stem)
    if numbered and path.with_name(f"{numbered[1]}_0000{path.name[len(stem) :]}").exists():
        order = dataset.channels(protocol) if dataset else list(protocol.channels)
        channels = tuple(filter(None, order[int(numbered[2]) :][:1]))
        return [_File(path, stem, home, numbered[1], None, channels, conventional=True)]
    if dataset is None or not re.fullmatch("imagesT[rs]", path.parent.name):
        return []
    file = _File(path, stem, home, stem, None, (), conventional=True)
    several = len(dataset.titles) > 1
    return [
        replace(file, channels=(channel,) if channel else (), volume=str(at) if several else None)
        for at, channel in enumerate(dataset.channels(protocol))
    ]


def _described(path: Path, home: Path, protocol: Protocol) -> _File:
    stem, channels = stem_of(path), protocol.channels
    if convention := _BIDS.fullmatch(stem) or _BRATS.fullmatch(stem):
        identity, entities, words = convention.groups()
        kind = names.kind_of(words)
        if kind == "t1" and _bids_contrast(entities):
            kind = "t1c"
        return _File(path, stem, home, identity, kind, names.fitting(kind, words, channels), True)

    identity, words = names.split_name(stem, list(channels))
    said = names.kind_of(stem)
    kind = said if said in ("mask", "other") else names.kind_of(words) or said
    fitting = names.fitting(kind, stem, channels)
    if kind is None and not fitting:
        sorting = " ".join(path.parent.relative_to(home).parts)
        kind = names.kind_of(sorting)
        fitting = names.fitting(kind, sorting, channels)
    if not fitting and kind is None and len(channels) == 1:
        return _File(path, stem, home, identity, kind, tuple(channels), guessed=True)
    return _File(path, stem, home, identity, kind, fitting)


def _bids_contrast(entities: str) -> bool:
    labels = dict(re.findall(r"_([a-z]+)-([^\W_]+)", entities.lower()))
    if "ce" in labels:
        return not names.denies_contrast(labels["ce"])
    return names.kind_of(f"t1 {labels.get('acq', '')}") == "t1c"


def _patients(files: Sequence[_File], protocol: Protocol) -> dict[str, list[_File]]:
    """One folder's files by patient.

    Names that differ are different patients, unless they look like a converter's names for one
    patient's series (`5_T1_AX`, `7_FLAIR_SAG`): then no name has two channels, and none has
    an id of its own in front.
    """
    # Beside a plain ct.nii.gz, a file whose name says nothing is no second patient.
    if any(file.kind and file.channels and not file.identity for file in files):
        files = [replace(f, channels=()) if f.guessed else f for f in files]
    groups: dict[str, list[_File]] = defaultdict(list)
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
    # Unrecognised files stay within reach of a choice.
    others = [file for name, group in groups.items() if name not in used for file in group]
    return {
        name: group + [file for file in others if file.identity.startswith(name)]
        for name, group in used.items()
    }


def _case_id(root: Path, home: Path, identity: str, *, alone: bool) -> str:
    folders = home.relative_to(root).parts or (root.name,)
    if identity and (home == root or not alone or identity.startswith("sub-")):
        return identity
    return home.name if identity.startswith(home.name) else "_".join(folders)


def _case(case_id: str, files: Sequence[_File], protocol: Protocol, partial: bool) -> Case:
    optional = partial and any(file.channels for file in files)
    images, problems = {}, []
    for channel in protocol.channels:
        fitting = [file for file in files if channel in file.channels]
        finding = f"could be {channel}"
        choice = protocol.choose.get(channel)
        if choice is not None:
            chosen = names.matching(choice, {file: (file.stem, file.path.name) for file in files})
            # A number that names no file is a volume in a 4D file.
            if chosen or not choice.isdecimal():
                fitting, finding = chosen, f"are called {choice!r}"
        if len(fitting) == 1:
            images[channel] = Source(fitting[0].path, fitting[0].volume)
        elif fitting or choice is not None or not optional:
            listed = ", ".join({str(f.path.relative_to(f.home)): None for f in fitting or files})
            problems.append(
                f"{len(fitting) or 'no'} files {finding}. Choose among {listed} by part of the "
                f"name, as +data.choose.{channel}=..., or list the files in a table."
            )
    return Case(case_id, images, problem=" ".join(problems) or None)
