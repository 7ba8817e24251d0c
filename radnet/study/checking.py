"""`radnet check`: all of a cohort's problems at once, before any training."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from radnet import imaging
from radnet.cohort.case import Case
from radnet.cohort.pairs import read_pairs
from radnet.cohort.predictors import choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError, StudyWarning, collecting, warnings_of
from radnet.execution import outputs
from radnet.execution.console import console
from radnet.execution.runner import Runner, open_runner
from radnet.model.results import Results
from radnet.model.segmenters import segmenter_source
from radnet.pipeline import cohorts
from radnet.report.check import CheckReport
from radnet.report.text import outcome_notes
from radnet.settings.commands import CheckSettings, TrainSettings
from radnet.study.design import Design, cohort_sheet, read_design, read_truth, without_optional
from radnet.study.plans import model_plans
from radnet.study.predictors import left_out_lines


def check(settings: CheckSettings) -> Results:
    outputs.check_out(settings.out, settings.overwrite)
    protocol = settings.protocol()
    errors: list[str] = []
    listing = outcome = design = None
    with open_runner(settings.cache, settings.workers, "cpu") as runner:
        if (sheet := cohort_sheet(settings, runner.cache)) is None:
            folder = settings.source
            assert isinstance(folder, Path)
            name = folder.absolute().name
            cohort, listing, warnings = _list_folder(folder, settings)
        else:
            name, cohort = sheet.name, read_cohort(sheet, protocol, {})
            outcome, design, warnings = _check_table(sheet, settings, errors)
            if design:
                joined = design.cohort.by_scan(design.cohort.patients)
                cohort = replace(cohort, patients=joined.combine_first(cohort.patients))
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *cohort.files()])
        inspections = {}
        if protocol:
            with collecting(InputError, errors):
                settings.features.resolved(protocol)
            with collecting(InputError, errors):
                segmenter_source(settings.segmenter, protocol, settings.typed)
            manual = settings.segmenter.name == "manual"
            inspections = _check_images(runner, cohort, protocol, manual, errors)
    notes = [
        *outcome_notes(design.outcomes if design else ()),
        *(left_out_lines(design.predictors) if design else ()),
    ]
    report = CheckReport(
        notes=notes,
        table=name,
        synthetic=settings.data.demo is not None,
        errors=list(dict.fromkeys(errors)),
        warnings=warnings,
        cases=runner.statuses(cohort.ids),
        sites=cohort.sites,
        outcome=outcome,
        inspections=inspections,
        labels=protocol.written_labels if protocol else (),
    )
    for note in notes:
        console.print(note)
    tables = {"check": report.findings(), "cases": report.cases.reset_index()}
    return Results(
        tables=tables if listing is None else tables | {"cohort": listing},
        warnings=warnings,
        errors=report.errors,
        synthetic=report.synthetic,
        settings=settings,
        runner=runner,
        sources=list(cohort.files()),
        files={"check.html": lambda path: path.write_text(report.render(), encoding="utf-8")},
        main_file="check.html",
    )


def _list_folder(
    folder: Path, settings: CheckSettings
) -> tuple[Cohort, pd.DataFrame, list[StudyWarning]]:
    """The cases in a folder, their table, and what to tell the user about it."""
    assert settings.out is not None
    protocol, path = settings.data.protocol(), settings.out / "cohort.csv"
    if protocol is None or settings.data.demo:
        raise InputError("Say what the folder holds: data=glioma, ..., or your own YAML file.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold your outcomes. Choose another out.")
    cases = imaging.find_cases(folder, protocol, masks=True)
    messages = [f"To train, add the outcomes as columns to {path}, and give that as data.table."]
    if without := sum(case.mask is None for case in cases):
        messages.append(f"{without} of {len(cases)} cases have no file that is clearly their mask.")
    return Cohort.of_cases(cases), imaging.as_table(cases, protocol), warnings_of("other", messages)


def _check_table(
    sheet: Sheet, settings: TrainSettings, errors: list[str]
) -> tuple[pd.Series | None, Design | None, list[StudyWarning]]:
    """The outcome and design, if a target is named, and the warnings that training would give."""
    # A preset's outcome may not have been collected yet.
    absent = "target" not in settings.typed and not any(sheet.find(t) for t in settings.target if t)
    if settings.target == (None,) or absent:
        if delta := settings.features.change:
            with collecting(InputError, errors):
                read_pairs(sheet, delta)
        message = "No target is named, so the classes and the split were not checked."
        return None, None, [StudyWarning("other", message)]
    outcome, design, warnings = None, None, list[StudyWarning]()
    with collecting(InputError, errors):
        settings, warnings = without_optional(sheet, settings)
        data = settings.data
        single, truth = read_truth(sheet, settings)
        if delta := settings.features.change:
            pairs = read_pairs(sheet, delta)
            truth = pairs.shared(truth).loc[pairs.rows].set_axis(truth.index)
        groups = single.categories(truth).to_frame() if single else truth
        outcome = groups.fillna("missing").agg(", ".join, axis=1).rename(", ".join(groups))
        or_event = f" or no {settings.event}" * bool(settings.event)
        warnings += [
            StudyWarning(
                "left_out",
                f"{unknown} cases have no {target}{or_event}, and will be left out for it.",
                target,
            )
            for target, unknown in truth[list(settings.targets)].isna().sum().items()
            if unknown
        ]
        numbers = NumberReader(sheet)
        chosen = choose_predictors(
            sheet,
            data.protocol(),
            settings.targets,
            data.clinical,
            data.ignore,
            data.features,
            settings.event,
        )
        for column in (name for name, numeric in chosen.numeric.items() if numeric):
            with collecting(InputError, errors):
                numbers.read(column)
        design = read_design(sheet, settings)
        warnings += design.warnings
        model_plans(design, settings)
    return outcome, design, warnings


def _check_images(
    runner: Runner, cohort: Cohort, protocol: Protocol, needs_mask: bool, errors: list[str]
) -> dict[str, imaging.Inspection]:
    found = runner.each(
        "Inspecting cases", lambda case, _: _inspect(case, protocol, needs_mask), cohort.cases
    )
    for case_id, inspection in found.items():
        runner.notes[case_id] += inspection.notes
        runner.warnings[case_id] += [
            check.message for check in inspection.checks if not check.passed
        ]
        if inspection.problems:
            runner.fail(case_id, " ".join(inspection.problems))
    errors += cohorts.shared_images({k: one.signatures for k, one in found.items()}, cohort)
    return found


def _inspect(case: Case, protocol: Protocol, needs_mask: bool) -> imaging.Inspection:
    """Inspect a case. A bad mask fails it only if that mask would be measured."""
    measured = case.corrected_mask or (case.mask if needs_mask else None)
    found = imaging.inspect_case(replace(case, mask=measured or case.mask), protocol)
    if measured or not case.mask or not found.problems:
        return found
    without = imaging.inspect_case(replace(case, mask=None), protocol)
    unusable = tuple(
        imaging.Check.at_least("reference_mask", "mask", 0, 1, f"is unusable: {problem}")
        for problem in found.problems
        if problem not in without.problems
    )
    return replace(without, checks=(*without.checks, *unusable))
