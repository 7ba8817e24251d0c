"""Each patient's first scan and the follow-up scan that it is compared with."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal

import pandas as pd

from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.identifiers import case_ids, patient_column, read_patients
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import as_categories
from radnet.cohort.timepoints import Timepoint, read_timepoint, readings
from radnet.errors import InputError
from radnet.text import first_names

# One patient's time points by case id, in order.
Visits = dict[str, Timepoint]


@dataclass(frozen=True)
class Delta:
    """How the change between two scans is measured. A model keeps it."""

    kind: Literal["absolute", "relative"]
    # The two to compare. Empty takes each patient's first two.
    timepoints: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.timepoints and not len(self.timepoints) == len({*map(fold, self.timepoints)}) == 2:
            raise InputError("features.timepoints takes two, the earlier first, as in [pre,post].")

    @property
    def span(self) -> str:
        names = self.timepoints or ("each patient's first scan", "the next")
        return "from {} to {}".format(*names)


@dataclass(frozen=True)
class Pairs:
    """A patient goes by the case id of the first scan. Other scans have no row of their own."""

    delta: Delta
    # For every scan, the id that its patient goes by.
    rows: pd.Series
    # The scan that each first scan is compared with.
    follow_ups: dict[str, str]
    # What a patient lacks, by the id that the patient goes by.
    lacking: dict[str, str]
    # Those of them whose scan is not the first one.
    no_first: frozenset[str]
    timepoints: dict[str, Timepoint]
    # With data=table: the change in each measured column, under that column's name.
    changes: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def unused(self) -> list[str]:
        """The paired patients' scans at other time points."""
        follow_ups = self.follow_ups
        return [
            k
            for k, a in self.rows.to_dict().items()
            if a in follow_ups and k not in (a, follow_ups[a])
        ]

    @property
    def intervals(self) -> pd.Series:
        """The time between each patient's two scans, where the time points give it."""
        at = self.timepoints
        return pd.Series({a: at[a].until(at[b]) for a, b in self.follow_ups.items()}, dtype=float)

    def without(self, empty: Collection[str]) -> "Pairs":
        """A row that has no measurements stands for a scan that was not taken."""
        lacking = {
            first: f"the patient's row at {self.timepoints[scan].text} has no measurements"
            for first, later in self.follow_ups.items()
            for scan in (later, first)
            if scan in empty
        }
        whole = {a: b for a, b in self.follow_ups.items() if a not in lacking}
        return replace(self, follow_ups=whole, lacking=self.lacking | lacking)

    def later(self, table: pd.DataFrame) -> pd.DataFrame:
        """The follow-up scans' rows, under the ids of their first scans."""
        found = {a: b for a, b in self.follow_ups.items() if b in table.index}
        return table.loc[list(found.values())].set_axis(pd.Index(list(found), dtype=object))

    def filled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A patient's value may be typed once, so a first scan's gaps take the follow-up's."""
        return table.where(table.notna(), self.later(table).reindex(table.index))

    def shared(self, table: pd.DataFrame) -> pd.DataFrame:
        """One row for each patient, of columns that the patient's rows must agree on."""
        groups = table.groupby(self.rows[table.index].rename("case_id"), sort=False)
        for column, counts in groups.nunique().items():
            if (counts > 1).any():
                own = groups.get_group(counts.gt(1).idxmax())[column].dropna()
                listed = first_names(f"{scan} has {value}" for scan, value in own.items())
                raise InputError(
                    f"{column} differs between the scans of {counts.gt(1).sum()} of the patients: "
                    f"{listed}. With features.delta a patient has one {column}, so give it on one "
                    "of the rows, or the same on all."
                )
        return groups.first().pipe(lambda found: found.where(found.notna()))


def timepoint_column(sheet: Sheet) -> str | None:
    return sheet.find("timepoint") or sheet.find("time_point")


def read_pairs(sheet: Sheet, delta: Delta, trained: bool = False) -> Pairs:
    """Pair the table's rows. A `trained` model's time points count if the table has either."""
    patients, cells = read_patients(sheet), _timepoint_cells(sheet)
    options = list(readings(cells.tolist()))
    wanted = _spellings(delta.timepoints, options[0])
    for name, found in zip(delta.timepoints, wanted, strict=True):
        if not found and not trained:
            raise InputError(
                f"features.timepoints has {name!r}, and the time points of {sheet.name} are "
                f"{first_names(options[0], 8)}."
            )
    readable = [_by_patient(patients, cells, one) for one in options]
    if any(wanted):
        names, visits = delta.timepoints, readable[0]
    else:
        visits = _in_order(readable, trained)
        names = () if trained and not delta.timepoints else _common_visits(visits)
        wanted = _spellings(names, options[0])
    rows: dict[str, str] = {}
    follow_ups, lacking, no_first = {}, {}, set[str]()
    first: str | None
    second: str | None
    too_late = None if names else _earliest_follow_up(visits)
    for own in visits:
        first, second, *_ = *own, None
        if names:
            scans = {one.text: scan for scan, one in own.items()}
            first, second = (next(filter(None, map(scans.get, w)), None) for w in wanted)
        elif too_late and first and (too_late.same(own[first]) or too_late.before(own[first])):
            first = None
        row = first or next(iter(own))
        rows |= dict.fromkeys(own, row)
        if first and second and first != second:
            follow_ups[first] = second
            continue
        which = "follow-up" if first else "first"
        when = f" at {names[bool(first)]}" if names else ""
        has = first_names(one.text for one in own.values())
        lacking[row] = f"the patient has no {which} scan{when}, only {has}"
        no_first |= {row} - {first}
    return Pairs(
        Delta(delta.kind, names),
        pd.Series(rows, dtype=object).reindex(cells.index),
        follow_ups,
        lacking,
        frozenset(no_first),
        {scan: one for own in visits for scan, one in own.items()},
    )


def _timepoint_cells(sheet: Sheet) -> pd.Series:
    columns = {"patient_id": patient_column(sheet), "timepoint": timepoint_column(sheet)}
    for name, column in columns.items():
        if column is None:
            raise InputError(
                f"features.delta needs a row for each scan, with its patient_id and timepoint, and "
                f"{sheet.name} has no {name} column."
            )
        if (empty := as_categories(sheet.cells[column]).isna()).any():
            raise InputError(
                f"{sheet.place(empty.idxmax())} has no {column}, which features.delta needs in "
                "every row. Fill it in, or delete the row."
            )
    return sheet.cells[str(columns["timepoint"])].set_axis(case_ids(sheet))


def _spellings(names: Sequence[str], timepoints: Mapping[str, Timepoint]) -> list[list[str]]:
    """The table's cells for each name: its own first, then others such as "baseline" for "pre"."""
    exact = [[text for text in timepoints if fold(text) == fold(name)] for name in names]
    others = {text: one for text, one in timepoints.items() if fold(text) not in map(fold, names)}
    return [
        own + [text for text, one in others.items() if one.same(named)]
        for own, named in zip(exact, map(read_timepoint, names), strict=True)
    ]


def _by_patient(
    patients: pd.Series, cells: pd.Series, timepoints: Mapping[str, Timepoint]
) -> list[Visits]:
    """In the table's order."""
    visits: defaultdict[str, Visits] = defaultdict(dict)
    for scan, patient, cell in zip(cells.index, patients, cells, strict=True):
        for other, earlier in visits[patient].items():
            if earlier.same(timepoints[cell]) and (
                earlier.amounts or fold(earlier.text) == fold(cell)
            ):
                raise InputError(
                    f"Cases {other} and {scan} are one patient's at the same timepoint ({cell}). "
                    "features.delta compares one lesion for each patient, so keep one of them."
                )
        visits[patient][scan] = timepoints[cell]
    return list(visits.values())


def _in_order(readable: Sequence[list[Visits]], trained: bool) -> list[Visits]:
    """Every way to read the dates must give the same order."""
    visits, *others = ([_sorted(own, trained) for own in one] for one in readable)
    for other in others:
        for own, again in zip(visits, other, strict=True):
            if list(own) != list(again):
                listed = first_names(f"{scan} ({one.text})" for scan, one in own.items())
                raise InputError(
                    f"The order of cases {listed} depends on whether the day, the month or the "
                    "year is written first. Write the dates as 2021-03-14."
                )
    return visits


def _sorted(own: Visits, trained: bool) -> Visits:
    for (a, first), (b, second) in combinations(own.items(), 2):
        if first.before(second) == second.before(first):
            remedy = "Use numbers, dates such as 2021-03-14, or names such as pre and week 6"
            if "date" in (first.unit, second.unit):
                remedy = "Write every timepoint as a valid date, such as 2021-03-14"
            elif not trained:
                remedy += ", or name the two in order with features.timepoints=[earlier,later]"
            raise InputError(
                f"Cases {a} and {b} have the timepoints {first.text!r} and {second.text!r}, and "
                f"it is not plain which came first. {remedy}."
            )
    return dict(sorted(own.items(), key=lambda item: sum(t.before(item[1]) for t in own.values())))


def _common_visits(visits: Sequence[Visits]) -> tuple[str, ...]:
    """The first two time points, if all patients' are among those of one patient."""
    fullest = list(max(visits, key=len).values())
    distinct = {one for own in visits for one in own.values()}
    common = all(one.unit != "date" and any(map(one.same, fullest)) for one in distinct)
    if not common or len(fullest) < 2:
        return ()
    # A visit that few patients had, such as an early extra scan, is not the study's.
    counts = [sum(any(map(one.same, own.values())) for own in visits) for one in fullest]
    usual = [one.text for one, n in zip(fullest, counts, strict=True) if 2 * n > max(counts)]
    return tuple((usual if len(usual) > 1 else [one.text for one in fullest])[:2])


def _earliest_follow_up(visits: Sequence[Visits]) -> Timepoint | None:
    """Where most patients begin at one time point, the earliest at which any of them returns."""
    series = [list(own.values()) for own in visits]
    ((start, count),) = Counter(own[0] for own in series).most_common(1)
    seconds = {own[1] for own in series if own[0] == start and len(own) > 1}
    if start.unit == "date" or 2 * count <= len(series):
        return None
    earliest = (one for one in seconds if not any(other.before(one) for other in seconds))
    return min(earliest, key=lambda one: one.text, default=None)
