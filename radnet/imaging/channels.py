"""Reading a case's channels, and checking them against one another."""

import itertools
from collections.abc import Mapping

import numpy as np

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.checks import Check, quality
from radnet.imaging.formats.reading import CaseReader
from radnet.imaging.intensity import tissue_threshold
from radnet.imaging.limits import limit_working_voxels
from radnet.imaging.volume import Volume


def read_channel(source: Source, channel: str, protocol: Protocol, reader: CaseReader) -> Volume:
    modality = protocol.channels[channel]
    volume = reader.channel(source, channel, modality, protocol.choose.get(channel))
    # Skull stripping and registration look at each channel at 1 mm or coarser.
    for spacing in (protocol.spacing, 1.0) if protocol.brain else (protocol.spacing,):
        if protocol.brain or channel == protocol.reference:
            limit_working_voxels(source.path.name, volume.grid.upright(spacing).size, spacing)
    return volume


def refuse_copies(volumes: Mapping[str, Volume]) -> None:
    for (a, first), (b, second) in itertools.combinations(volumes.items(), 2):
        middle = len(first.array) // 2
        if (
            first.array.shape == second.array.shape
            and np.array_equal(first.array[middle], second.array[middle])
            and np.array_equal(first.array, second.array)
        ):
            raise CaseError(f"{a} and {b} are the same image. Give each channel its own.")


def study_checks(volumes: Mapping[str, Volume]) -> list[Check]:
    """A failed check for each DICOM channel that is from another study than the first."""
    studies = {name: v.provenance.study for name, v in volumes.items() if v.provenance.study}
    first = next(iter(studies), "")
    finding = f"is from another DICOM study than {first}. Check that they are of one visit."
    return [
        Check.failed("same_study", name, finding)
        for name, study in studies.items()
        if study != studies[first]
    ]


def overlap_check(volumes: Mapping[str, Volume], channel: str, protocol: Protocol) -> Check:
    """How much of the reference's anatomy a channel covers, as their headers place them."""
    reference, volume = volumes[protocol.reference], volumes[channel]
    step = max(1, round((reference.array.size / 50_000) ** (1 / 3)))
    is_ct = protocol.channels[protocol.reference] == "ct"
    level = -500 if is_ct else tissue_threshold(reference.array)
    anatomy = reference.grid.positions(reference.array > level, step)
    share = float(
        volume.grid.contains(anatomy if len(anatomy) else reference.grid.corners()).mean()
    )
    if share == 0:
        raise CaseError(
            f"{channel} ({volume.grid}) does not overlap {protocol.reference} ({reference.grid}). "
            "Check that they are of one examination, and kept their positions."
        )
    return quality.coverage(share, channel, f"the anatomy in {protocol.reference}")
