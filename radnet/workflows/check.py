"""`radnet check`: all of a cohort's problems at once, before any training."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radnet import imaging
from radnet.cache import Cache
from radnet.cohort.case import Case
from radnet.cohort.protocol import Protocol
from radnet.cohort.sheet import Sheet
from radnet.cohort.table import Cohort, choose_predictors, read_cohort, read_outcome
from radnet.cohort.values import NumberReader
from radnet.errors import CaseError, InputError, collecting
from radnet.files import write_csv
from radnet.report.check import CheckReport
from radnet.workflows import cohorts, outputs
from radnet.workflows.design import read_design
from radnet.workflows.optional import settled
from radnet.workflows.runner import Runner, open_runner
from radnet.workflows.settings import CheckSettings, TrainSettings, parse
from radnet.workflows.stages import fingerprint
from radnet.workflows.summary import print_summary

_TABLE = "cohort.csv"


def run(values: Mapping[str, Any]) -> int:
    settings = parse(CheckSettings, values)
    outputs.check_out(settings.out, settings.overwrite)
    protocol = settings.data.protocol()
    errors: list[str] = []
    listing = outcome = None
    with open_runner(settings.cache, settings.workers, "cpu") as runner:
        if settings.input and settings.input.is_dir():
            name = settings.input.absolute().name
            cohort, listing, warnings = _list_folder(settings.input, settings)
        else:
            data = replace(settings.data, table=settings.input or settings.data.table)
            sheet = cohorts.open_sheet(data, runner.cache)
            name, cohort = sheet.name, read_cohort(sheet, protocol, {})
            outcome, warnings = _check_table(sheet, settings, errors)
        inspections = _check_images(runner, cohort, protocol, errors) if protocol else {}
    report = CheckReport(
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
) -> tuple[pd.Series | None, list[str]]:
    """The outcome, if one is named, and the warnings that training would give."""
    if settings.target == (None,):
        return None, ["No target is named, so the classes and the split were not checked."]
    outcome, warnings = None, list[str]()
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
            sheet, data.protocol(), settings.targets, data.clinical, data.ignore
        )
        for column in (name for name, numeric in chosen.items() if numeric):
            with collecting(InputError, errors):
                numbers.read(column)
        warnings += read_design(sheet, settings).warnings
    return outcome, warnings


def _check_images(
    runner: Runner, cohort: Cohort, protocol: Protocol, errors: list[str]
) -> dict[str, imaging.Inspection]:
    def inspect(case: Case, _: Cache) -> tuple[imaging.Inspection, dict[str, str]]:
        digests = {}
        # The inspection reports a file that cannot be opened.
        with suppress(CaseError):
            digests = {name: fingerprint(name, source) for name, source in case.images.items()}
        return imaging.inspect_case(case, protocol), digests

    found = runner.each("Inspecting cases", inspect, cohort.cases)
    for case_id, (inspection, _) in found.items():
        runner.notes[case_id] += inspection.notes
        runner.doubts[case_id] += [check.message for check in inspection.checks if not check.passed]
        if inspection.problems:
            runner.fail(case_id, " ".join(inspection.problems))
    errors += cohorts.shared_images({k: digests for k, (_, digests) in found.items()}, cohort)
    return {case_id: inspection for case_id, (inspection, _) in found.items()}
