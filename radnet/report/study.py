"""The study's report."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from radnet.execution.console import progress
from radnet.report import plots, summary
from radnet.report.blocks import Block, Plot, Section
from radnet.report.checklists import CHECKLISTS
from radnet.report.methods import modelling
from radnet.report.pages import render
from radnet.report.results import Results
from radnet.report.sections import cohort, explanations, performance
from radnet.text import listed


def _imaging(results: Results) -> Iterator[Block]:
    if text := " ".join(results.methods.imaging()):
        yield text


def _methods(results: Results) -> Iterator[Block]:
    handed_on = {
        name for link in results.chain.links.values() for name in link.recipe.layout.clinical
    }
    for target, link in results.chain.links.items():
        unseen = handed_on - set(link.recipe.layout.clinical)
        columns = [name for name in results.samples.table if name not in unseen]
        yield " ".join(modelling(target, link, columns))
    if len(results.chain.links) > 1 and results.chain.upstream != "none":
        told = (
            "out-of-fold probabilities" if results.chain.upstream == "predicted" else "true classes"
        )
        yield f"The targets formed a chain, in which each was given the {told} of those before it."
    explainers = results.tables["importance"]["method"] if results.explained else ()
    yield " ".join(results.methods.evaluation(bool(results.pages), _tests(results), explainers))


def _tests(results: Results) -> Iterator[str]:
    """The significance tests that gave a p-value."""
    names = {"delong_p": "DeLong's test", "mcnemar_p": "McNemar's test"}
    compared = pd.concat([results.rows("comparisons"), results.rows("incremental")])
    if used := [name for p, name in names.items() if p in compared and compared[p].notna().any()]:
        holm = "; DeLong's p-values had Holm's correction" * (names["delong_p"] in used)
        yield f"Models were compared by {listed(used)}{holm}."
    if results.rows("subgroups").filter(like="_p_holm").notna().any(axis=None):
        yield "Subgroups were compared by unpaired DeLong and Fisher tests, with Holm's correction."


_SECTIONS = (
    ("cohort", "Cohort", cohort.cohort),
    ("segmentation", "Segmentation", cohort.segmentation),
    ("performance", "Performance", performance.performance),
    ("comparison", "Other classifiers", performance.comparison),
    ("incremental", "What the model adds", performance.incremental),
    ("subgroups", "Subgroups", performance.subgroups),
    ("reproducibility", "Reproducibility", cohort.reproducibility),
    ("explanations", "Explanations", explanations.explanations),
    ("stability", "Which explanations hold", explanations.stability),
    ("audit", "Leakage audit", cohort.audit),
    ("imaging", "Methods: images", _imaging),
    ("methods", "Methods: models", _methods),
    ("files", "Files", cohort.files),
)


def write_report(folder: Path, results: Results, figures: bool) -> None:
    sections = {
        key: Section(key, title, blocks)
        for key, title, content in _SECTIONS
        if (blocks := list(content(results)))
    }
    drawn = [b for s in sections.values() for b in s.blocks if figures and isinstance(b, Plot)]
    pictures = {}
    if drawn:
        (folder / "figures").mkdir()
        with progress("Drawing figures", len(drawn)) as advance:
            for plot in drawn:
                pictures[plot.name] = plots.save(plot, folder / "figures", results.synthetic)
                advance()
    page = render(
        "study.html",
        title=f"Predicting {listed(results.chain.links)} with {results.model}",
        synthetic=results.synthetic,
        warnings=results.warnings,
        cards=list(summary.cards(results)),
        summary=list(summary.paragraphs(results)),
        sections=list(sections.values()),
        pictures=pictures,
        pages=results.pages,
        checklists={
            name: [(topic, sections.get(key or "")) for topic, key in items]
            for name, items in CHECKLISTS.items()
        },
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
