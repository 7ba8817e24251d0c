"""Cases in a tree of DICOM files, by descriptions and tags."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.dicom.catalogue import Series, candidates, catalogue_of, choice_for, pick_series
from radnet.imaging.dicom.series import split_choice


def dicom_cases(
    root: Path, paths: Sequence[Path], protocol: Protocol, partial: bool
) -> list[tuple[Path, Case]]:
    """Each case, with the folder that it is in."""
    parts: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        parts[path.relative_to(root).parts[0] if path.parent != root else ""].append(path)
    # Series are collected separately in each subfolder, because a copied patient keeps its UIDs.
    folders = {}
    for part in parts.values():
        for series in catalogue_of(part).series:
            folders[series] = Path(os.path.commonpath({f.path.parent for f in series.frames}))
            # A cohort can have millions of slices, and choosing needs only a series' first header.
            series.frames = [series.first] * len(series.frames)
    cases = []
    expected = _available(list(folders), protocol) if partial else protocol
    for home, found in _examinations(root, folders, expected) if folders else ():
        parts_below = home.relative_to(root).parts
        own = [p for p in parts_below if not names.is_grouping_folder(p, list(protocol.channels))]
        case_id = "_".join(own or parts_below) or root.name
        wanted = _available(list(found), protocol) if partial else protocol
        cases.append((home, _case(case_id, home, found, wanted)))
    return cases


def _available(found: Sequence[Series], protocol: Protocol) -> Protocol:
    """The protocol with only the channels that have a series or a choice, if there are any."""
    channels = protocol.channels.items()
    kept = [c for c, modality in channels if c in protocol.choose or candidates(found, c, modality)]
    return protocol.keeping(kept) if kept else protocol


def _examinations(
    folder: Path, found: dict[Series, Path], protocol: Protocol, *, top: bool = True
) -> Iterator[tuple[Path, dict[Series, Path]]]:
    """Split a folder into its subfolders for as long as they hold different patients or visits."""
    children: dict[Path, dict[Series, Path]] = defaultdict(dict)
    for series, place in found.items():
        child = folder if place == folder else folder / place.relative_to(folder).parts[0]
        children[child][series] = place
    if not _splits(folder, children, protocol, top):
        yield folder, found
        return
    for child, inside in children.items():
        if child == folder:
            yield folder, inside
        else:
            yield from _examinations(child, inside, protocol, top=False)


def _splits(
    folder: Path, children: dict[Path, dict[Series, Path]], protocol: Protocol, top: bool
) -> bool:
    everything = [series for inside in children.values() for series in inside]
    if len({series.patient for series in everything}) > 1:
        return True
    if len(children) == 1:
        ((child, inside),) = children.items()
        if child == folder:
            return False
        below = list(_examinations(child, inside, protocol, top=False))
        return len(below) > 1 or (top and _is_patient_folder(child, everything, protocol))
    studies = [{series.study for series in inside} for inside in children.values()]
    complete = [_is_complete(list(inside), protocol) for inside in children.values()]
    apart = sum(map(len, studies)) == len(set().union(*studies))
    return (apart and any(complete)) or (len(protocol.channels) > 1 and sum(complete) > 1)


def _is_complete(found: Sequence[Series], protocol: Protocol) -> bool:
    return all(candidates(found, c, modality) for c, modality in protocol.channels.items())


def _is_patient_folder(child: Path, found: Sequence[Series], protocol: Protocol) -> bool:
    """Whether the input's only subfolder is named for the patient, not a study or a series."""
    if child.parent.name in found[0].patient:
        return False
    dated_or_uid = re.search(r"\d{2}-\d{2}-\d{4}|\d{4}-?\d{2}-?\d{2}|\d\.\d+\.\d", child.name)
    sorting = names.is_grouping_folder(child.name, list(protocol.channels))
    return child.name in found[0].patient or not (dated_or_uid or sorting)


def _case(case_id: str, home: Path, found: dict[Series, Path], protocol: Protocol) -> Case:
    images, problems = {}, []
    for channel, modality in protocol.channels.items():
        choice, repeat = split_choice(protocol.choose.get(channel))
        try:
            series = pick_series(list(found), home.name, channel, modality, choice)
        except CaseError as error:
            problems.append(str(error))
            continue
        # The narrowest folder, so that reading and hashing it skip the other series.
        beside = [other for other, place in found.items() if place.is_relative_to(found[series])]
        stated = choice_for(series, beside) + ("" if repeat is None else f"@{repeat}")
        images[channel] = Source(found[series], stated)
    return Case(case_id, images, problem=" ".join(dict.fromkeys(problems)) or None)
