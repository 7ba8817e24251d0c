"""What became of each case of the table."""

from collections import Counter
from functools import partial

import pandas as pd

from radnet.cohort.split import TRAIN
from radnet.report.blocks import Plot
from radnet.report.data import ReportData
from radnet.report.plots.flow import flow
from radnet.report.text import readable
from radnet.text import counted

_MOST_REASONS = 4
_MOST_CLASSES = 8


def flow_diagram(report: ReportData) -> Plot:
    cases, parts = report.tables["cases"], report.tables["flow"]
    used = cases["case_id"].isin(report.samples.ids)
    patients = report.samples.patients.nunique()
    groups = [_part(report, row) for _, row in parts.iterrows()]
    draw = partial(
        flow,
        ["Cohort table", counted(len(cases), "case")],
        _excluded(cases[~used]),
        ["Analysed", _size(used.sum(), patients)],
        groups,
    )
    caption = "Flow of cases, from the cohort table on. Exclusions before that are not known here."
    return Plot("flow", draw, caption)


def _size(cases: int, patients: int) -> str:
    return counted(cases, "case") + f" of {counted(patients, 'patient')}" * (patients != cases)


def _excluded(cases: pd.DataFrame) -> list[str]:
    if cases.empty:
        return []
    reasons = Counter(map(_reason, cases["status"], cases["message"])).most_common()
    if len(reasons) > _MOST_REASONS:
        rest = sum(count for _, count in reasons[_MOST_REASONS - 1 :])
        reasons = [*reasons[: _MOST_REASONS - 1], ("other reasons", rest)]
    return [f"Excluded: {counted(len(cases), 'case')}", *(f"{why}: {n:,}" for why, n in reasons)]


def _reason(status: str, message: str) -> str:
    """A failure's message may name a file, which has no place in a figure."""
    known = {"failed": "images or mask could not be used", "review": "no lesion was found"}
    return known.get(status) or message.replace("it has no", "no")


def _part(report: ReportData, row: pd.Series) -> list[str]:
    """Its name, its size, and its cases by outcome."""
    validation = report.methods.validation
    crossed = row["split"] == TRAIN and validation is not None and validation.name != "none"
    title = "Training and cross-validation" if crossed else readable(row["split"])
    counts = row.drop(["split", "patients", "cases"])
    lines = [f"{name} (n = {count:,})" for name, count in counts.items() if count]
    return [title, _size(row["cases"], row["patients"]), *lines * (len(counts) <= _MOST_CLASSES)]
