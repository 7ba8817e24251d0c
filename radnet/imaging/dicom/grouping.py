"""Group frames into stacks, even where an exporter or anonymiser has changed their tags."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from radnet.arrays import FloatArray
from radnet.imaging.dicom.headers import Frame

# Slices nearer than this, in mm, are at the same place.
_SAME_PLACE = 0.1
_GEOMETRY = ("PatientID", "Modality", "Rows", "Columns", "EchoNumbers")


def stack_key(frame: Frame) -> tuple[object, ...]:
    """Frames with equal keys and one orientation are always in one stack."""
    patient, *rest = (str(frame.get(tag)) for tag in _GEOMETRY)
    return (
        patient,
        str(frame.get("SeriesInstanceUID")),
        *rest,
        frame.number("EffectiveEchoTime", "MREchoSequence"),
        tuple(frame.pixel_spacing.round(3).tolist()),
        frame.image_type,
    )


def stacks_of(keyed: Iterable[tuple[Hashable, Frame]]) -> list[list[Frame]]:
    """Frames, each given with its `stack_key`, as stacks."""
    parts = _grouped((key, [frame]) for key, frame in keyed)
    stacks = [list(itertools.chain(*group)) for group in parts]
    stacks = _regrouped(stacks, _series, _with_parts_joined)
    # An anonymiser that makes up a series UID for each slice may make up a study UID too.
    stacks = _regrouped(stacks, _labels_and_study, _with_single_slices_joined)
    return _regrouped(stacks, _labels_and_folder, _with_single_slices_joined)


def _grouped(keyed: Iterable[tuple[Hashable, list[Frame]]]) -> list[list[list[Frame]]]:
    """The parts that share a key and an orientation."""
    groups: dict[Hashable, list[tuple[FloatArray, list[list[Frame]]]]] = defaultdict(list)
    for key, part in keyed:
        orientation = part[0].orientation
        for known, group in groups[key]:
            if np.abs(known - orientation).max() < 2e-3:
                group.append(part)
                break
        else:
            groups[key].append((orientation, [part]))
    return [group for found in groups.values() for _, group in found]


def _regrouped(
    parts: list[list[Frame]],
    key: Callable[[Frame], Hashable],
    join: Callable[[list[list[Frame]]], list[list[Frame]]],
) -> list[list[Frame]]:
    groups = _grouped((key(part[0]), part) for part in parts)
    return [stack for group in groups for stack in (join(group) if len(group) > 1 else group)]


def _series(frame: Frame) -> Hashable:
    return *stack_key(frame)[:-1], frame.is_anatomy, frame.component


def _labels(frame: Frame) -> tuple[object, ...]:
    patient, _, *rest = stack_key(frame)[:-1]
    tags = ("PatientName", "SeriesNumber", "SeriesDescription")
    return patient, *rest, frame.is_anatomy, frame.component, *(str(frame.get(t)) for t in tags)


def _labels_and_study(frame: Frame) -> Hashable:
    return *_labels(frame), str(frame.get("StudyInstanceUID"))


def _labels_and_folder(frame: Frame) -> Hashable:
    return *_labels(frame), frame.path.parent


def _with_parts_joined(parts: list[list[Frame]]) -> list[list[Frame]]:
    """Join the parts of a series that differ in ImageType and together make one stack."""
    # A stack takes its tags from its first frame, so that must not depend on the file order.
    parts = sorted(parts, key=lambda p: ("DERIVED" in p[0].image_type, -len(p), p[0].image_type))
    for first, second in itertools.combinations(parts, 2):
        if _make_one_stack(first, second):
            rest = [part for part in parts if part is not first and part is not second]
            return _with_parts_joined([first + second, *rest])
    return parts


def _with_single_slices_joined(parts: list[list[Frame]]) -> list[list[Frame]]:
    """Join slices that each have a series UID of their own."""
    stacks = [part for part in parts if len(part) > 1]
    singles = [part[0] for part in parts if len(part) == 1]
    singles.sort(key=lambda frame: str(frame.get("SeriesInstanceUID")))
    # Repeats of one slice, as in bolus tracking, are not a stack.
    if len(singles) > 1 and np.ptp(_heights(singles, singles[0])) < _SAME_PLACE:
        return parts
    if len(stacks) == 1 and singles and _make_one_stack(stacks[0], singles):
        return [stacks[0] + singles]
    return [*stacks, singles] if len(singles) > 2 else parts


def _make_one_stack(first: list[Frame], second: list[Frame]) -> bool:
    """Whether two parts cover different positions, unlike two reconstructions of one scan."""
    fewer, more = sorted((first, second), key=len)
    added, known = _heights(fewer, first[0]), np.sort(_heights(more, first[0]))
    above = np.searchsorted(known, added)
    nearest = np.abs(known[np.clip([above - 1, above], 0, len(known) - 1)] - added).min(axis=0)
    if np.mean(nearest < _SAME_PLACE) > 0.5:
        return False
    if len(fewer) == 1 < len(more):
        # A key image or a dose report can lie anywhere; a slice of the stack is one step away.
        steps = np.diff(known)
        step = np.median(steps[steps > _SAME_PLACE]) if steps.max() > _SAME_PLACE else 0
        return bool(0.75 * step < nearest[0] < 1.5 * step)
    interleaved = len(np.unique(above)) > 2
    return not interleaved or {f.thickness for f in fewer} <= {f.thickness for f in more}


def _heights(frames: Sequence[Frame], reference: Frame) -> FloatArray:
    return np.array([frame.position for frame in frames]) @ reference.affine()[:3, 2]
