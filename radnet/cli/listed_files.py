"""Digests of the images and masks that a job reads, so that a sweep notices changed ones."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from radnet import imaging
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.errors import RadnetError
from radnet.settings.commands import KINDS, parse


def listed_digests(
    command: str, values: Mapping[str, Any], digest: Callable[[Path], str]
) -> list[str]:
    """What cannot be read counts by its error, which the job itself then reports."""
    if command not in KINDS:
        return []
    settings: Any = parse(KINDS[command], values)
    how, given = (
        settings.data,
        getattr(settings, "input", None) or getattr(settings.data, "table", None),
    )
    if getattr(settings, "checkpoint", None):
        from radnet.model import Bundle

        protocol = Bundle.load(settings.checkpoint).study.protocol
    else:
        protocol = None if command == "predict" else how.protocol()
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
