"""Recognising a patient whom a segmenter was trained on, without storing who it was."""

import re
from collections.abc import Iterable

from radnet.execution.cache import make_key

# Public collections, whose scans come in many copies that differ in their bytes.
_PUBLIC_ID = re.compile(r"TCGA[-_.][0-9A-Z]{2}[-_.][0-9A-Z]{4}|LIDC[-_.]IDRI[-_.]\d{4}")


def public_fingerprints(names: Iterable[str]) -> tuple[str, ...]:
    """A digest of each public patient id in a case's id or file names. Other ids leave none."""
    found = {re.sub("[_.]", "-", one) for name in names for one in _PUBLIC_ID.findall(name.upper())}
    return tuple(sorted(make_key(one) for one in found))
