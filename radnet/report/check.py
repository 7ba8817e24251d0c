"""The page and the table of `radnet check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from radnet.errors import StudyWarning
from radnet.imaging import Inspection
from radnet.report.pages import picture_url, render
from radnet.report.viewer.scene import display_range
from radnet.report.viewer.stills import outlined

_NO_SITE = "no site"


@dataclass(frozen=True)
class CheckReport:
    table: str
    synthetic: bool
    # What would stop training, and what would not.
    errors: Sequence[str]
    warnings: Sequence[StudyWarning]
    # The positive classes, and the columns that are no predictors.
    notes: Sequence[str]
    cases: pd.DataFrame
    sites: pd.Series
    outcome: pd.Series | None
    inspections: Mapping[str, Inspection]
    labels: Sequence[int]

    def findings(self) -> pd.DataFrame:
        """One row for each finding. Those about the whole cohort have no case_id."""
        rows = [("", "error", text) for text in self.errors]
        rows += [("", "warning", one.message) for one in self.warnings]
        rows += [("", "note", text) for text in self.notes]
        for case_id, case in self.cases.iterrows():
            if (found := self.inspections.get(case_id)) is None:
                rows += [(case_id, "failed", case["message"])] * (case["status"] == "failed")
                continue
            rows += [(case_id, "failed", text) for text in found.problems]
            rows += [(case_id, "review", c.message) for c in found.checks if not c.passed]
            rows += [(case_id, "note", text) for text in found.notes]
        return pd.DataFrame(rows, columns=["case_id", "level", "message"])

    def render(self) -> str:
        findings = self.findings()
        return render(
            "check.html",
            problems=findings[findings["level"].isin(["failed", "review"])].sort_values(
                "level", kind="stable"
            ),
            classes=self._classes(),
            acquisition=self._acquisition(),
            thumbnails=self._thumbnails(),
            **vars(self),
        )

    def _classes(self) -> pd.DataFrame | None:
        if self.outcome is None:
            return None
        return pd.crosstab(self.sites.fillna(_NO_SITE), self.outcome)

    def _acquisition(self) -> pd.DataFrame:
        """A row for each site and channel."""
        sites = self.sites.fillna(_NO_SITE)
        rows = pd.DataFrame(
            {"site": sites[case_id], "channel": channel, **facts}
            for case_id, found in self.inspections.items()
            for channel, facts in found.acquisition.items()
        )
        return rows.groupby(["site", "channel"]).agg(_span) if len(rows) else rows

    def _thumbnails(self) -> dict[str, str]:
        pictures = {}
        for case_id, found in self.inspections.items():
            if found.thumbnail is not None:
                pixels, labels = found.thumbnail
                picture = outlined(pixels, labels, self.labels, display_range(pixels), 144)
                pictures[case_id] = picture_url(picture)
        return pictures


def _span(values: pd.Series) -> str:
    """Numbers as their median and range, and text as its commonest values."""
    values = values.dropna().infer_objects()
    if values.empty:
        return ""
    if not pd.api.types.is_numeric_dtype(values):
        counts = values.value_counts()
        return ", ".join(counts.index[:2]) + f" and {len(counts) - 2} more" * (len(counts) > 2)
    low, median, high = (f"{value:.3g}" for value in values.quantile([0, 0.5, 1]))
    return median if low == high else f"{median} ({low} to {high})"
