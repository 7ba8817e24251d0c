"""Digests of the images and masks that a job reads, so that a sweep notices changed ones."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from radnet import imaging
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.errors import RadnetError
from radnet.settings.commands import CheckpointSettings, CohortSettings


def listed_digests(settings: Any, digest: Callable[[Path], str]) -> list[str]:
    """A digest of each image and mask of a job, or the error for one that cannot be read."""
    if isinstance(settings, CheckpointSettings) and settings.checkpoint:
        from radnet.model import Model

        protocol = Model.load(settings.checkpoint).inputs.protocol
    elif isinstance(settings, CohortSettings):
        protocol = settings.protocol()
    else:
        return []
    how, given = (
        settings.data,
        getattr(settings, "source", None) or getattr(settings, "input", None),
    )
    if not given or not protocol:
        return []
    try:
        if given.is_dir():
            paths = sorted(given.iterdir())
        else:
            sheet = read_sheet(given, how.id, how.patient)
            paths = list(read_cohort(sheet, protocol, {}, partial=True).files())
    except (OSError, RadnetError) as error:
        return [str(error)]
    found: list[str] = []
    for path in paths:
        try:
            found += map(digest, imaging.files_read(path))
        except (OSError, RadnetError) as error:
            found.append(str(error))
    return found
