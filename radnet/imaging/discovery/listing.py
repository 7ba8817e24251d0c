"""Cases that were found in folders, as a cohort table to which outcomes can be added."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from radnet.cohort.case import Case
from radnet.cohort.protocol import Protocol

# A BIDS session and, since 2023, a BraTS time point: the patient's name, and then the visit's.
_VISIT = re.compile(r"(sub-[^\W_]+)_ses-.+|(BraTS-\w+-\d{5})-\d{3}")


def as_table(cases: Sequence[Case], protocol: Protocol) -> pd.DataFrame:
    """A cohort table with absolute paths. Optional columns are added only where they inform."""
    table = pd.DataFrame({"case_id": [case.case_id for case in cases]})
    patients = table["case_id"].map(_patient)
    if patients.duplicated().any():
        table["patient_id"] = patients
    for channel in protocol.channels:
        table[channel] = [str(case.images.get(channel, "")) for case in cases]
    if any(case.mask for case in cases):
        table["mask"] = [str(case.mask or "") for case in cases]
    folders = _sorting_folders(cases)
    named = [folder for folder in folders if folder]
    if 1 < len(set(named)) < len(named) and not set(named) & set(patients):
        table["folder"] = folders
    return table


def _patient(case_id: str) -> str:
    visit = _VISIT.fullmatch(case_id)
    return visit[1] or visit[2] if visit else case_id


def _sorting_folders(cases: Sequence[Case]) -> list[str]:
    """The highest folder that tells the cases apart, such as BraTS' HGG and LGG."""
    places = [next((s.path.parent for s in case.images.values()), None) for case in cases]
    known = [place for place in places if place]
    depth = len(Path(os.path.commonpath(known)).parts) if known else 0
    return ["".join(place.parts[depth : depth + 1]) if place else "" for place in places]
