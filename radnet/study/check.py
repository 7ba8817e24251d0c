"""`radnet check`: all of a cohort's problems at once, before any training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radnet import imaging
from radnet.cli.summary import print_summary
from radnet.cohort.case import Case
from radnet.cohort.outcome import read_outcome
from radnet.cohort.predictors import choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError, collecting
from radnet.execution import outputs
from radnet.execution.console import console
from radnet.execution.runner import Runner, open_runner
from radnet.files import write_csv
from radnet.model.segmenters import segmenter_source
from radnet.pipeline import cohorts
from radnet.report.check import CheckReport
from radnet.report.text import positive_classes
from radnet.settings.commands import CheckSettings, TrainSettings, parse
from radnet.study.design import Design, read_design
from radnet.study.optional import settled
from radnet.study.plans import model_plans
from radnet.study.predictors import left_out_lines

_TABLE = "cohort.csv"


def run(values: Mapping[str, Any]) -> int:
    settings = parse(CheckSettings, values)
    outputs.check_out(settings.out, settings.overwrite)
    protocol = settings.protocol()
    errors: list[str] = []
    listing = outcome = design = None
    with open_runner(settings.cache, settings.workers, "cpu") as runner:
        if settings.input and settings.input.is_dir():
            name = settings.input.absolute().name
            cohort, listing, warnings = _list_folder(settings.input, settings)
        else:
            data = replace(settings.data, table=settings.input or settings.data.table)
            sheet = cohorts.open_sheet(data, runner.cache)
            name, cohort = sheet.name, read_cohort(sheet, protocol, {})
            outcome, design, warnings = _check_table(sheet, settings, errors)
            if design:
                cohort = replace(
                    cohort, patients=design.cohort.patients.combine_first(cohort.patients)
                )
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *cohort.files()])
        inspections = {}
        if protocol:
            with collecting(InputError, errors):
                settings.features.resolved(protocol)
            with collecting(InputError, errors):
                segmenter_source(settings.segmenter, protocol, settings.typed)
            manual = settings.segmenter.name == "manual"
            inspections = _check_images(runner, cohort, protocol, manual, errors)
    classes = design.classes if design else {}
    notes = [*positive_classes(classes), *(left_out_lines(design.predictors) if design else ())]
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
    with outputs.writing(settings.out, settings.overwrite, values) as folder:
        (folder / "check.html").write_text(report.render(), encoding="utf-8")
        write_csv(folder / "check.csv", report.findings())
        if listing is not None:
            write_csv(folder / _TABLE, listing)
    for note in notes:
        console.print(note)
    said = [*report.errors, *warnings]
    page = settings.out / "check.html"
    print_summary(runner, report.cases["status"], page, report.synthetic, said)
    return 2 if errors else runner.exit_status


def _list_folder(folder: Path, settings: CheckSettings) -> tuple[Cohort, pd.DataFrame, list[str]]:
    """The cases in a folder, their table, and what to tell the user about it."""
    protocol, path = settings.data.protocol(), settings.out / _TABLE
    if protocol is None or settings.data.demo:
        raise InputError("Say what the folder holds: data=glioma, ..., or your own YAML file.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold your outcomes. Choose another out.")
    cases = imaging.find_cases(folder, protocol, masks=True)
    said = [f"To train, add the outcomes as columns to {path}, and give that as data.table."]
    if without := sum(case.mask is None for case in cases):
        said.append(f"{without} of {len(cases)} cases have no file that is clearly their mask.")
    return Cohort.of_cases(cases), imaging.as_table(cases, protocol), said


def _check_table(
    sheet: Sheet, settings: TrainSettings, errors: list[str]
) -> tuple[pd.Series | None, Design | None, list[str]]:
    """The outcome and design, if a target is named, and the warnings that training would give."""
    # A preset's outcome may not have been collected yet.
    absent = "target" not in settings.typed and not any(sheet.find(t) for t in settings.target if t)
    if settings.target == (None,) or absent:
        return None, None, ["No target is named, so the classes and the split were not checked."]
    outcome, design, warnings = None, None, list[str]()
    with collecting(InputError, errors):
        settings, warnings = settled(sheet, settings)
        data = settings.data
        outcomes = pd.DataFrame({name: read_outcome(sheet, name) for name in settings.targets})
        outcome = outcomes.fillna("missing").agg(", ".join, axis=1).rename(", ".join(outcomes))
        warnings += [
            f"{unknown} cases have no {target}, and will be left out for it."
            for target, unknown in outcomes.isna().sum().items()
            if unknown
        ]
        numbers = NumberReader(sheet)
        chosen = choose_predictors(
            sheet, data.protocol(), settings.targets, data.clinical, data.ignore, data.features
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
    """With the mask that would be measured. A bad reference fails no case that can do without."""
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
