"""The cohort: a table's cases, predictors and outcome."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from radnet.cohort.case import Case, Point, Source
from radnet.cohort.pairs import Pairs
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.identifiers import case_ids, read_patients
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader, as_categories
from radnet.errors import InputError

POINT = ("point_x", "point_y", "point_z")
RESERVED = (
    "case_id",
    "patient_id",
    "site",
    "split",
    "timepoint",
    "time_point",
    "mask",
    "corrected_mask",
    "mask_corrected",
    *POINT,
)


@dataclass(frozen=True)
class Cohort:
    """Every series and frame is indexed by case id, in the table's order.

    With `pairs` they have a row for each patient, and `cases` also holds the follow-up scans.
    """

    cases: Mapping[str, Case]
    patients: pd.Series
    sites: pd.Series
    splits: pd.Series | None
    # Clinical values and, with data=table, the features. Numbers are floats, categories text.
    predictors: pd.DataFrame
    pairs: Pairs | None = None

    @property
    def ids(self) -> pd.Index:
        return self.patients.index

    @property
    def follow_ups(self) -> dict[str, str]:
        """The follow-up scan of each row that has one."""
        known = self.pairs.follow_ups if self.pairs else {}
        return {case_id: known[case_id] for case_id in self.ids if case_id in known}

    @property
    def lacking(self) -> dict[str, str]:
        """Which of the two scans a row lacks, for those that do."""
        known = self.pairs.lacking if self.pairs else {}
        return {case_id: known[case_id] for case_id in self.ids if case_id in known}

    def by_scan(self, values: pd.Series) -> pd.Series:
        """Some rows' values, and the same again for their follow-up scans."""
        later = {b: a for a, b in self.follow_ups.items() if a in values.index}
        if not later:
            return values
        return pd.concat([values, values[list(later.values())].set_axis(list(later))])

    def why_left_out(self, case_id: str) -> str:
        """Of a case in the table that is not in this cohort."""
        if (pairs := self.pairs) is None:
            return "it has no outcome"
        if (row := pairs.rows[case_id]) in self.ids:
            return f"it is at another time point, and the change is {pairs.delta.span}"
        return pairs.lacking.get(row, "it has no outcome")

    def subset(self, ids: pd.Index) -> "Cohort":
        later = self.pairs.follow_ups if self.pairs else {}
        return Cohort(
            {scan: self.cases[scan] for k in ids for scan in (k, later.get(k)) if scan},
            self.patients[ids],
            self.sites[ids],
            None if self.splits is None else self.splits[ids],
            self.predictors.loc[ids],
            self.pairs,
        )

    def repeated(self, origins: pd.Series) -> "Cohort":
        """A case for each new id in the index of `origins`, as a copy of the case that it names."""
        ids, old = pd.Index(origins.index, name="case_id", dtype=object), list(origins)
        return Cohort(
            {new: self.cases[one] for new, one in zip(ids, old, strict=True)},
            self.patients[old].set_axis(ids),
            self.sites[old].set_axis(ids),
            None if self.splits is None else self.splits[old].set_axis(ids),
            self.predictors.loc[old].set_axis(ids),
        )

    def files(self) -> Iterator[Path]:
        """The files and folders that the cases name."""
        for case in self.cases.values():
            sources = (*case.images.values(), case.mask, case.corrected_mask, *case.other_masks)
            yield from (source.path for source in sources if source)

    def without_masks(self) -> "Cohort":
        return replace(self, cases={k: replace(case, mask=None) for k, case in self.cases.items()})

    @classmethod
    def of_cases(cls, cases: Sequence[Case]) -> "Cohort":
        """Cases that were found in folders, and so have no other columns."""
        ids = pd.Index([case.case_id for case in cases], name="case_id", dtype=object)
        return cls(
            dict(zip(ids, cases, strict=True)),
            pd.Series(ids, ids),
            pd.Series(None, ids, dtype=object),
            None,
            pd.DataFrame(index=ids),
        )


def read_cohort(
    sheet: Sheet,
    protocol: Protocol | None,
    predictors: Mapping[str, bool],
    strict: bool = True,
    partial: bool = False,
) -> Cohort:
    """Read the cases and the named predictors, each as numbers (True) or categories (False).

    Unless it is `strict`, text among numbers is a problem of its case and not of the table.
    With `partial`, a case needs only one of the channels, and so does the table.
    """
    ids = case_ids(sheet)
    bad_lines: dict[int, str] = {}
    values = read_columns(sheet, predictors, None if strict else bad_lines)
    cases = _cases(sheet, ids, protocol, partial)
    for line, problem in bad_lines.items():
        case_id = ids[sheet.cells.index.get_loc(line)]
        cases[case_id] = replace(cases[case_id], problem=problem)
    sites = _optional_categories(sheet, "site")
    return Cohort(
        cases,
        read_patients(sheet),
        pd.Series(None, ids, dtype=object) if sites is None else sites.set_axis(ids),
        _splits(sheet, ids),
        values,
    )


def read_columns(
    sheet: Sheet, numeric: Mapping[str, bool], bad_lines: dict[int, str] | None = None
) -> pd.DataFrame:
    numbers = NumberReader(sheet, bad_lines)
    values = {}
    for name, as_numbers in numeric.items():
        column = sheet.require(name, "a predictor of the model")
        values[name] = numbers.read(column) if as_numbers else as_categories(sheet.cells[column])
    return pd.DataFrame(values, sheet.cells.index).set_axis(case_ids(sheet))


def read_subgroups(
    sheet: Sheet, wanted: Iterable[str], targets: Iterable[str] = (), pairs: Pairs | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each case's level in each grouping, and the columns that those come from.

    An optional grouping by one of the `targets` is skipped, as by age where age is predicted.
    """
    groups, variables = read_columns(sheet, {}), read_columns(sheet, {})
    for text in wanted:
        parts = re.fullmatch(r"(.+?)(?:>\s*(-?\d+\.?\d*))?(\?)?", text.strip())
        name, cut, optional = parts.groups() if parts else (text, None, None)
        try:
            column = sheet.require(name.strip(), "listed in subgroups")
            if optional and column in map(sheet.find, targets):
                continue
            values = variables[column] = read_columns(sheet, {column: bool(cut)})[column]
        except InputError:
            if optional:
                continue
            raise
        if cut:
            levels = (values > float(cut)).map({True: f"over {cut}", False: f"{cut} or less"})
            values = levels.where(values.notna())
        groups[column] = values
    return (pairs.filled(groups), pairs.filled(variables)) if pairs else (groups, variables)


def other_mask_columns(sheet: Sheet) -> list[str]:
    return [name for name in sheet.cells if re.fullmatch(r"mask[ _]?\d+", fold(name))]


def _optional_categories(sheet: Sheet, name: str) -> pd.Series | None:
    column = sheet.find(name)
    return None if column is None else as_categories(sheet.cells[column])


def _splits(sheet: Sheet, ids: pd.Index) -> pd.Series | None:
    splits = _optional_categories(sheet, "split")
    if splits is None or splits.isna().all():
        return None
    usual = {"train": "train", "training": "train", "test": "test", "testing": "test"}
    return splits.map(lambda name: usual.get(fold(name), name), na_action="ignore").set_axis(ids)


def _cases(
    sheet: Sheet, ids: pd.Index, protocol: Protocol | None, partial: bool
) -> dict[str, Case]:
    if protocol is None:
        return {case_id: Case(case_id, {}) for case_id in ids}
    listed = [name for name in protocol.channels if sheet.find(name)] if partial else []
    columns = {c: sheet.require(c, "a channel's images") for c in listed or protocol.channels}
    masks = {"mask": sheet.find("mask")}
    masks["corrected_mask"] = sheet.find("corrected_mask") or sheet.find("mask_corrected")
    columns |= {name: found for name, found in masks.items() if found}
    readers = other_mask_columns(sheet)
    columns |= {name: name for name in readers}
    cells = pd.DataFrame({name: sheet.cells[column] for name, column in columns.items()})
    filled = cells.apply(as_categories).notna().to_numpy()
    points, bad_points = _points(sheet)
    cases = {}
    for case_id, line, row, present in zip(ids, cells.index, cells.to_numpy(), filled, strict=True):
        sources = {
            name: Source.of_cell(cell, sheet.folder)
            for name, cell, given in zip(columns, row, present, strict=True)
            if given
        }
        mask, corrected = sources.pop("mask", None), sources.pop("corrected_mask", None)
        others = tuple(sources.pop(name) for name in readers if name in sources)
        problem = protocol.shortfall(sources, partial) or bad_points.get(line)
        cases[case_id] = Case(case_id, sources, mask, problem, others, points.get(line), corrected)
    return cases


def _points(sheet: Sheet) -> tuple[dict[int, Point], dict[int, str]]:
    """By line: the points, and what is wrong with those that cannot be used."""
    problems: dict[int, str] = {}
    numbers = NumberReader(sheet, problems)
    given = {name: numbers.read(column) for name in POINT if (column := sheet.find(name))}
    values = pd.DataFrame(given, sheet.cells.index, POINT, float).dropna(how="all")
    points = {}
    for line, (x, y, z) in zip(values.index, values.to_numpy().tolist(), strict=True):
        if empty := [name for name, at in zip(POINT, (x, y, z), strict=True) if np.isnan(at)]:
            finding = f"{sheet.place(line)}: the point has no {' or '.join(empty)}."
            problems.setdefault(line, f"{finding} Give all three coordinates, or none.")
        else:
            points[line] = (x, y, z)
    return points, problems
