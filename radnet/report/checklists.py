"""Three checklists, filled in where the run gives evidence."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from radnet.report import metrics_checklist
from radnet.report.blocks import Section
from radnet.report.data import ReportData
from radnet.report.metrics_checklist import AUTHOR, NOT_APPLICABLE, YES

_SOURCES = {
    "TRIPOD+AI": "Collins et al., BMJ 2024.",
    "CLEAR": "Kocak et al., Insights into Imaging 2023.",
}
# Each guideline's items in order, and the section that is evidence for each.
CHECKLISTS: dict[str, list[tuple[str, str | None]]] = {
    "TRIPOD+AI": [
        ("Title", None),
        ("Abstract", None),
        ("Background", None),
        ("Objectives", None),
        ("Sources and dates of data", None),
        ("Setting and eligibility", None),
        ("Data preparation", "methods"),
        ("How the outcome was defined", None),
        ("Predictors", "methods"),
        ("Why this sample size", None),
        ("Missing data", "methods"),
        ("Analysis", "methods"),
        ("Class imbalance", "methods"),
        ("Fairness", "subgroups"),
        ("Output and threshold", "performance"),
        ("Training against evaluation data", "cohort"),
        ("Ethical approval", None),
        ("Open science", None),
        ("Patient and public involvement", None),
        ("Flow and traits of participants", "cohort"),
        ("Numbers in each analysis", "audit"),
        ("The full model", "formula"),
        ("Performance", "performance"),
        ("Model updating", None),
        ("Interpretation", None),
        ("Limitations", None),
        ("Use in care", None),
    ],
    "CLEAR": [
        ("Title", None),
        ("Abstract", None),
        ("Keywords", None),
        ("Background", None),
        ("Why radiomics", None),
        ("Objectives", None),
        ("Guidelines followed", None),
        ("Ethics", None),
        ("Why this sample size", None),
        ("Kind of study", None),
        ("Eligibility", None),
        ("Chart of the pipeline", None),
        ("Source of data", None),
        ("Overlap with earlier papers", None),
        ("How data were split", "audit"),
        ("Imaging protocol", None),
        ("Other predictors", "methods"),
        ("Reference standard", None),
        ("Segmentation", "segmentation"),
        ("Who segmented", None),
        ("Preprocessing", "imaging"),
        ("Resampling", "imaging"),
        ("Binning", "imaging"),
        ("Filters", "imaging"),
        ("Extraction software", "imaging"),
        ("Feature classes", "imaging"),
        ("Number of features", "methods"),
        ("Other settings", "files"),
        ("Missing data", "methods"),
        ("Class imbalance", "methods"),
        ("Reliability of segmentation", "reproducibility"),
        ("Scaling", "methods"),
        ("Selection", "methods"),
        ("Algorithm", "methods"),
        ("Training and tuning", "methods"),
        ("Confounders", "audit"),
        ("Choice of model", "methods"),
        ("Testing", "methods"),
        ("Metrics", "performance"),
        ("Uncertainty", "performance"),
        ("Statistical comparison", "methods"),
        ("Comparison without radiomics", "incremental"),
        ("Explanation", "explanations"),
        ("Baseline traits", "cohort"),
        ("Flow of patients", "cohort"),
        ("Feature statistics", "explanations"),
        ("Performance", "performance"),
        ("Results without radiomics", "incremental"),
        ("Main findings", None),
        ("Earlier work", None),
        ("Implications", None),
        ("Strengths and limits", None),
        ("Sharing images", None),
        ("Sharing features", "files"),
        ("Sharing preprocessing", "files"),
        ("Sharing code", None),
        ("Sharing the model", "files"),
        ("Sharing a ready system", None),
    ],
}


@dataclass(frozen=True)
class Item:
    cells: dict[str, str]
    section: Section | None


@dataclass(frozen=True)
class Checklist:
    name: str
    note: str
    items: list[Item]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            item.cells | {"Section": item.section.title if item.section else ""}
            for item in self.items
        )


def checklists(report: ReportData, sections: Mapping[str, Section]) -> list[Checklist]:
    filled = [_metrics(report, sections)]
    for name, topics in CHECKLISTS.items():
        items = []
        for number, (topic, key) in enumerate(topics, start=1):
            section = sections.get(key or "")
            answer = "See the section" if section else AUTHOR
            items.append(Item({"Item": str(number), "Topic": topic, "Answer": answer}, section))
        filled.append(Checklist(name, _SOURCES[name], items))
    return filled


def _metrics(report: ReportData, sections: Mapping[str, Section]) -> Checklist:
    pairs = list(zip(metrics_checklist.ITEMS, metrics_checklist.answers(report), strict=True))
    items = [
        Item(
            {"Item": str(number), "Topic": topic, "Weight": f"{weight:.4f}"}
            | {"Answer": answer.verdict, "Evidence": answer.evidence},
            sections.get(answer.section or ""),
        )
        for number, ((topic, weight), answer) in enumerate(pairs, start=1)
    ]
    weights = pd.DataFrame((answer.verdict, weight) for (_, weight), answer in pairs)
    totals = weights.groupby(0)[1].sum().drop(NOT_APPLICABLE, errors="ignore")
    shares = totals / totals.sum()
    note = (
        f"Kocak et al., Insights into Imaging 2024. Of the weight that applies, this run shows "
        f"{shares.get(YES, 0):.0%}, and {shares[AUTHOR]:.0%} is for the author to answer. There is "
        "no METRICS score until then. A paper earns an item only by reporting it."
    )
    return Checklist("METRICS", note, items)
