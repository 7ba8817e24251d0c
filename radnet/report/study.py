"""The study's report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from radnet.errors import InputError, StudyWarning
from radnet.report import plots
from radnet.report.blocks import Block, Heading, Plot, Section
from radnet.report.checklists import checklists
from radnet.report.data import ReportData
from radnet.report.methods import modelling
from radnet.report.pages import render
from radnet.report.sections import (
    cohort,
    explanations,
    external,
    formula,
    habitats,
    performance,
    summary,
)
from radnet.text import listed


def _imaging(report: ReportData) -> Iterator[Block]:
    if text := " ".join(report.methods.imaging()):
        yield text


def _methods(report: ReportData) -> Iterator[Block]:
    for target, link in report.chain.links.items():
        if report.methods.validation is None:
            yield f"The model predicts {link.summary()}."
            continue
        # A link is given the predictions of earlier links only.
        given = link.settings.layout.clinical
        columns = [
            one for one in report.samples.columns if one.branch != "chain" or one.name in given
        ]
        yield " ".join(modelling(target, link, columns))
    if len(report.chain.links) > 1 and report.chain.upstream != "none":
        given_what = (
            "out-of-fold probabilities" if report.chain.upstream == "predicted" else "true classes"
        )
        yield f"The targets formed a chain: each was given the {given_what} of those before it."
    explainers = report.tables["attributions"]["method"].unique() if report.explained else ()
    yield " ".join(
        report.methods.evaluation(report.outcome, bool(report.pages), _tests(report), explainers)
    )


def _tests(report: ReportData) -> Iterator[str]:
    """The significance tests that gave a p-value."""
    names = {"delong_p": "DeLong's test", "mcnemar_p": "McNemar's test"}
    compared = pd.concat([report.rows("comparisons"), report.rows("incremental")])
    if used := [name for p, name in names.items() if p in compared and compared[p].notna().any()]:
        holm = "; DeLong's p-values had Holm's correction" * (names["delong_p"] in used)
        yield f"Models were compared by {listed(used)}{holm}."
    if "bootstrap_p" in compared:
        yield "Models were compared by z tests on paired resamples, with Holm's correction."
    if report.rows("subgroups").filter(like="_p_holm").notna().any(axis=None):
        tests = "DeLong and Fisher tests" if report.outcome.outputs > 1 else "z tests on resamples"
        yield f"Subgroups were compared by unpaired {tests}, with Holm's correction."


_SECTIONS = (
    ("cohort", "Cohort", cohort.cohort),
    ("segmentation", "Segmentation", cohort.segmentation),
    ("habitats", "Habitats", habitats.habitats),
    ("performance", "Performance", performance.performance),
    ("training", "Against cross-validation", external.against_cross_validation),
    ("shift", "Shifted features", external.shift),
    ("comparison", "Other models", performance.comparison),
    ("incremental", "What the model adds", performance.incremental),
    ("formula", "The model as a formula", formula.formula),
    ("subgroups", "Subgroups", performance.subgroups),
    ("reproducibility", "Reproducibility", cohort.reproducibility),
    ("explanations", "Explanations", explanations.explanations),
    ("stability", "Which explanations hold", explanations.stability),
    ("audit", "Leakage audit", cohort.audit),
    ("imaging", "Methods: images", _imaging),
    ("methods", "Methods: models", _methods),
    ("files", "Files", cohort.files),
)


def _sections(report: ReportData) -> dict[str, Section]:
    return {
        key: Section(key, title, blocks)
        for key, title, content in _SECTIONS
        if (blocks := list(content(report)))
    }


def _as_shown(report: ReportData, gallery: list[Block]) -> dict[str, Section]:
    """With the gallery, and without what `figures=false` leaves empty."""
    shown = {}
    for key, section in _sections(report).items():
        if blocks := section.blocks if report.figures else _without_plots(section.blocks):
            shown[key] = replace(section, blocks=blocks)
        if key == "segmentation" and gallery:
            shown["masks"] = Section("masks", "Masks", gallery)
    return shown


def _without_plots(blocks: list[Block]) -> list[Block]:
    kept = [block for block in blocks if not isinstance(block, Plot)]
    return [
        block
        for block, following in pairwise([*kept, Heading("")])
        if not (isinstance(block, Heading) and isinstance(following, Heading))
    ]


def figure(report: ReportData, name: str, target: str | None) -> Figure:
    known = plots.plots_of(_sections(replace(report, figures=True)).values())
    targets = list(dict.fromkeys([*report.targets, *report.chain.links]))
    if target is not None and target not in targets:
        raise InputError(f"There is no target {target!r}. These results have {listed(targets)}.")
    targets = [target] if target else targets
    names = [f"{name}_{one}{model}" for one in targets for model in ("", f"_{report.model}")]
    if (plot := next(filter(None, map(known.get, [*names, name])), None)) is None:
        raise InputError(f"There is no plot {name!r}. These results have {', '.join(known)}.")
    with plots.drawn(plot, report.synthetic) as drawn:
        # Tick labels take their style when they are first drawn.
        drawn.draw_without_rendering()
    return drawn


def notebook_summary(report: ReportData, warnings: Sequence[str], lines: Mapping[str, str]) -> str:
    return render("notebook.html", warnings=warnings, lines=lines, answers=summary.answers(report))


def write_report(
    folder: Path, report: ReportData, warnings: Sequence[StudyWarning], gallery: list[Block]
) -> None:
    from radnet.report.word import write_word

    sections = _as_shown(report, gallery)
    verb = "Predicting" if report.methods.validation else "Evaluating the prediction of"
    title = f"{verb} {listed(report.chain.links)} with {report.model}"
    filled = checklists(report, sections)
    page = render(
        "study.html",
        title=title,
        synthetic=report.synthetic,
        warnings=warnings,
        cards=list(summary.cards(report)),
        answers=summary.answers(report, warnings),
        sections=list(sections.values()),
        pictures=plots.save_figures(sections.values(), folder, report.synthetic),
        pages=report.pages,
        checklists=filled,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    write_word(folder, title, sections, filled, report.synthetic, warnings)
