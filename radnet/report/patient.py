"""One case's page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.cohort.pairs import Delta
from radnet.cohort.protocol import Protocol
from radnet.errors import StudyWarning
from radnet.features.table import Feature
from radnet.files import file_stem
from radnet.report.findings import ClassFinding, NumberFinding, SurvivalFinding, Truth
from radnet.report.meanings import feature_meaning
from radnet.report.pages import render
from radnet.report.text import decimals
from radnet.report.views import Views

_SHOWN_FEATURES = 10
REST = "The other {} together"


def waterfall(contributions: pd.DataFrame, base: float) -> pd.DataFrame:
    """The largest SHAP values and then the rest, each with where its bar starts and ends."""
    size = contributions["shap"].abs()
    steps = contributions.loc[size[size > 0].nlargest(_SHOWN_FEATURES).index]
    if others := len(contributions) - len(steps):
        rest = (contributions.sum() - steps.sum()).to_frame(REST.format(others)).T
        steps = pd.concat([steps, rest])
    ends = base + steps["shap"].cumsum()
    return steps.assign(start=ends - steps["shap"], end=ends)


@dataclass(frozen=True)
class Explanation:
    # The explained class, its score, the cohort's base and LIME's fit.
    facts: pd.Series
    scale: str
    # A row for each feature and a column for each method.
    contributions: pd.DataFrame
    values: pd.Series
    places: pd.Series
    agreement: pd.DataFrame
    features: Mapping[str, Feature]

    @property
    def digits(self) -> int:
        return decimals(self.contributions["shap"], 2)

    @property
    def steps(self) -> pd.DataFrame:
        """The waterfall, with `left` and `width` as percentages of its range."""
        steps = waterfall(self.contributions, self.facts["base"])
        edges = steps[["start", "end"]]
        low, span = edges.min().min(), max(float(np.ptp(edges.to_numpy())), 1e-12)
        left, width = edges.min(axis=1) - low, steps["shap"].abs()
        return steps.assign(left=100 * left / span, width=100 * width / span)

    @property
    def table(self) -> pd.DataFrame:
        """The rows that are shown, for download."""
        table = self.steps[self.contributions.columns]
        table.insert(0, "value", self.values)
        table.insert(1, "percentile", self.places)
        meanings = [feature_meaning(name, self.features) for name in table.index]
        table = table.assign(**{"class": self.facts["class"], "meaning": meanings})
        return table.rename_axis("feature").reset_index()


@dataclass(frozen=True)
class Finding:
    target: str
    result: ClassFinding | NumberFinding | SurvivalFinding
    explanation: Explanation | None
    truth: Truth | None


@dataclass(frozen=True)
class CasePrediction:
    model: str
    warnings: Sequence[StudyWarning]
    # By target, how well the model did in validation.
    performance: Mapping[str, str]
    coverage: float | None
    # For each of the patient's cases, in the table's order: a finding for each target.
    findings: Mapping[str, Sequence[Finding]]
    delta: Delta | None = None

    def compared(self) -> pd.DataFrame:
        """The patient's cases, for download."""
        return pd.DataFrame(
            {"case_id": case_id} | dict(pair for one in own for pair in one.result.figures.items())
            for case_id, own in self.findings.items()
        )


@dataclass(frozen=True)
class CaseMask:
    """What cases.csv says of a case's mask. Its source is None where nothing was found."""

    protocol: Protocol
    source: str | None
    uncertainty: float | None
    # By region: `volume_ml` and, where there is a reference mask, `dice` and `hd95`.
    regions: pd.DataFrame


@dataclass(frozen=True)
class PatientPage:
    case_id: str
    synthetic: bool
    status: pd.Series
    has_report: bool
    # Whether the model was trained on this case.
    trained_on: bool
    prediction: CasePrediction | None
    mask: CaseMask | None
    # Where two scans give one prediction: the first's id and the later one's.
    pair: tuple[str, str] | None

    @property
    def findings(self) -> Sequence[Finding]:
        return self.prediction.findings[self.case_id] if self.prediction else ()

    def render(self, views: Views | None) -> str:
        said = self.prediction or CasePrediction("", (), {}, None, {})
        sizes = None
        if self.mask and views:
            sizes = self.mask.regions.join(pd.DataFrame.from_dict(views["regions"], "index"))
        return render(
            "patient.html",
            views=views,
            sizes=sizes,
            own=self.findings,
            compared=said.compared(),
            file_name=file_stem(self.case_id),
            meaning=feature_meaning,
            **vars(self),
            **vars(said),
        )
