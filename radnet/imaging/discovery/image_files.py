"""Cases among NIfTI, NRRD and MetaImage files, by BraTS, BIDS, nnU-Net and everyday names."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.imaging import names
from radnet.imaging.reading import IMAGE_SUFFIXES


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


def file_cases(
    root: Path, paths: Sequence[Path], protocol: Protocol, partial: bool
) -> list[tuple[Path, Case]]:
    """Each case, with the folder that it is in."""
    homes: dict[Path, list[_File]] = defaultdict(list)
    nnunet_order = cache(lambda folder: _nnunet_order(folder, protocol))
    for path in paths:
        folders = path.relative_to(root).parts[:-1]
        # An .img is read through its .hdr.
        if any(map(names.is_side_folder, folders)) or ".img" in path.suffixes[-2:]:
            continue
        file = _described(root, path, protocol, nnunet_order(path.parent))
        if file.kind != "mask":
            homes[file.home].append(file)
    cases = []
    for home, files in homes.items():
        groups = _patients(files, protocol)
        for identity, group in groups.items():
            case_id = _case_id(root, home, identity, alone=len(groups) == 1)
            cases.append((home, _case(case_id, group, protocol, partial)))
    return cases


def _described(root: Path, path: Path, protocol: Protocol, nnunet_order: Sequence[str]) -> _File:
    channels = list(protocol.channels)
    suffix = max((s for s in IMAGE_SUFFIXES if path.name.lower().endswith(s)), key=len)
    stem = path.name[: -len(suffix)]
    home, sorting = path.parent, ""
    while home != root and names.is_layout_folder(home.name, channels):
        home, sorting = home.parent, f"{home.name} {sorting}"

    numbered = re.fullmatch(r"(.+)_(000\d)", stem)
    if numbered and path.with_name(f"{numbered[1]}_0000{path.name[len(stem) :]}").exists():
        listed = tuple(nnunet_order[int(numbered[2]) :][:1])
        return _File(path, stem, home, numbered[1], None, listed, conventional=True)
    if bids := re.fullmatch(
        r"(sub-[^\W_]+(?:_ses-[^\W_]+)?)((?:_[a-z]+-[^\W_]+)*)_([^\W_]+)", stem
    ):
        identity, entities, words = bids.groups()
        kind = names.kind_of(words)
        if kind == "t1" and _bids_contrast(entities):
            kind = "t1c"
        return _File(path, stem, home, identity, kind, _fitting(kind, words, protocol), True)

    identity, words = names.split_name(stem, channels)
    said = names.kind_of(stem)
    kind = said if said in ("mask", "other") else names.kind_of(words) or said
    if kind is None and not _fitting(kind, stem, protocol):
        kind, stem_words = names.kind_of(sorting), sorting
    else:
        stem_words = stem
    fitting = _fitting(kind, stem_words, protocol)
    if not fitting and kind is None and len(channels) == 1:
        return _File(path, stem, home, identity, kind, (channels[0],), guessed=True)
    return _File(path, stem, home, identity, kind, fitting)


def _bids_contrast(entities: str) -> bool:
    labels = dict(re.findall(r"_([a-z]+)-([^\W_]+)", entities.lower()))
    if "ce" in labels:
        return not names.denies_contrast(labels["ce"])
    return names.kind_of(f"t1 {labels.get('acq', '')}") == "t1c"


def _fitting(kind: str | None, words: str, protocol: Protocol) -> tuple[str, ...]:
    kinds = {c: names.channel_kind(c, modality) for c, modality in protocol.channels.items()}
    by_kind = tuple(c for c in kinds if kind and kinds[c] == kind)
    if len(by_kind) == 1:
        return by_kind
    named = tuple(c for c in kinds if kinds[c] in (None, kind) and names.mentions(words, c))
    return named or by_kind


def _nnunet_order(folder: Path, protocol: Protocol) -> list[str]:
    """The channel of each number: as dataset.json lists them, or else as the protocol does."""
    for path in (folder / "dataset.json", folder.parent / "dataset.json"):
        try:
            dataset = json.loads(path.read_text(encoding="utf-8"))
            listed = dataset.get("channel_names") or dataset["modality"]
            titles = [str(listed[str(number)]) for number in range(len(listed))]
        except (OSError, ValueError, KeyError, AttributeError, TypeError):
            continue
        order = [(*_fitting(names.kind_of(t), t, protocol), "")[0] for t in titles]
        # The names can be those of normalisation schemes, which say nothing about the order.
        if any(order):
            return order
    return list(protocol.channels)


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
            images[channel] = Source(fitting[0].path)
        elif fitting or choice is not None or not optional:
            listed = ", ".join(str(file.path.relative_to(file.home)) for file in fitting or files)
            problems.append(
                f"{len(fitting) or 'no'} files {finding}. Choose among {listed} by part of the "
                f"name, as +data.choose.{channel}=..., or list the files in a table."
            )
    return Case(case_id, images, problem=" ".join(problems) or None)
