"""What became of each case of the table."""

import re
from collections import Counter
from functools import partial

import pandas as pd

from radnet.cohort.split import TRAIN
from radnet.report.blocks import Plot
from radnet.report.data import ReportData
from radnet.report.plots.flow import flow
from radnet.report.text import readable
from radnet.text import counted

# By status. A failure's own message may name a file, which has no place in a figure.
_UNUSABLE = {"failed": "image or mask unusable", "review": "no lesion found"}
_MOST_REASONS = 4
_MOST_CLASSES = 8


def flow_diagram(report: ReportData) -> Plot:
    cases, samples = report.tables["cases"], report.samples
    used, size = cases["case_id"].isin(samples.ids), _size(len(samples), samples.patients.nunique())
    reasons = _UNUSABLE
    if report.methods.delta:
        used = cases["patient_id"].isin(samples.patients) & (cases["status"] != "left out")
        size = f"{counted(used.sum(), 'scan')}, paired into {size}"
        reasons = dict.fromkeys(("failed", "review", "ok"), "a scan of the pair was unusable")
    lost = cases[~used]
    draw = partial(
        flow,
        ["Cohort table", counted(len(cases), "scan" if report.methods.delta else "case")],
        _excluded(lost["status"].map(reasons).fillna(lost["message"])),
        ["Analysed", size],
        [_part(report, row) for _, row in report.tables["flow"].iterrows()],
    )
    caption = "Flow of cases, from the cohort table on. Exclusions before that are not known here."
    return Plot("flow", draw, caption)


def _with_count(text: str, count: int) -> str:
    return f"{text} " + f"(n = {count:,})".replace(" ", "\N{NO-BREAK SPACE}")


def _size(cases: int, patients: int) -> str:
    return counted(cases, "case") + f" of {counted(patients, 'patient')}" * (patients != cases)


def _excluded(messages: pd.Series) -> list[str]:
    if messages.empty:
        return []
    reasons = Counter(re.sub("^it (has|is) ", "", text) for text in messages).most_common()
    if len(reasons) > _MOST_REASONS:
        rest = sum(count for _, count in reasons[_MOST_REASONS - 1 :])
        reasons = [*reasons[: _MOST_REASONS - 1], ("other reasons", rest)]
    return [f"Excluded: {len(messages):,}", *(_with_count(why, n) for why, n in reasons)]


def _part(report: ReportData, row: pd.Series) -> list[str]:
    """Its name, its size, and its cases by outcome."""
    validation = report.methods.validation
    crossed = row["split"] == TRAIN and validation is not None and validation.name != "none"
    title = "Training and cross-validation" if crossed else readable(row["split"])
    counts = row.drop(["split", "patients", "cases"])
    lines = [_with_count(name, count) for name, count in counts.items() if count]
    return [title, _size(row["cases"], row["patients"]), *lines * (len(counts) <= _MOST_CLASSES)]
