"""Finding one list of ids in another."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from radnet.cohort.reading.headers import fold
from radnet.errors import InputError


def match_ids(wanted: Iterable[str], offered: Iterable[str]) -> dict[str, str]:
    """The offered id for each wanted id that has one, whatever its letter case.

    R turns R01-023 into R01.023 and 007 into X007, so ids also match without their punctuation,
    where that is unambiguous in both lists.
    """
    wanted, offered = ([name for name in dict.fromkeys(ids) if name] for ids in (wanted, offered))
    exact = {fold(name): name for name in offered}
    loose = {_loose(name): name for name in offered}
    counts = Counter(map(_loose, wanted)) | Counter(map(_loose, offered))
    found = {name: loose.get(_loose(name)) for name in wanted if counts[_loose(name)] == 1}
    found |= {name: exact[fold(name)] for name in wanted if fold(name) in exact}
    return {name: other for name, other in found.items() if other}


def link_ids(ids: pd.DataFrame, offered: Iterable[str], where: str) -> pd.Series:
    """For each row of `ids`, the offered id that one of its columns names. NaN if none does."""
    offered = list(offered)
    found = ids.apply(lambda column: column.map(match_ids(column.dropna(), offered))).astype(object)
    if len(clashes := found.index[found.nunique(axis=1) > 1]):
        raise InputError(
            f"case {clashes[0]}: {where} has both its case_id and its patient_id, so the match "
            "is ambiguous. Use ids of one kind there, or add a sample_id column to the table."
        )
    return found.bfill(axis=1).iloc[:, 0]


def _loose(name: str) -> str:
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]+", ".", fold(name)))
