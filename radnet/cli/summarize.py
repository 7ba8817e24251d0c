"""`radnet summarize`: what each factor of a sweep changes, and which jobs failed."""

import os
from pathlib import Path

import pandas as pd

from radnet.cli.job_results import JobResults, read_job
from radnet.errors import InputError
from radnet.evaluation.factors import JobComparison, comparable
from radnet.execution import outputs
from radnet.execution.console import console
from radnet.execution.sweep import Sweep
from radnet.files import write_csv
from radnet.report.sweep import SweepReport
from radnet.report.text import SYNTHETIC
from radnet.settings.commands import SummarizeSettings


def run(settings: SummarizeSettings) -> int:
    if settings.sweep is None:
        raise InputError("Name the `out` of a multirun: radnet summarize sweep=runs/sweep.")
    sweep = Sweep.load(settings.sweep)
    outputs.check_out(
        settings.out,
        settings.overwrite,
        also_writes=["ranking.csv", "verdict.csv", "effects.csv", "jobs.csv"],
    )
    jobs, results = _read_jobs(sweep)
    entries = [entry for found in results.values() for entry in found.entries]
    report = SweepReport(
        name=sweep.folder.resolve().name,
        link=Path(os.path.relpath(sweep.folder.resolve(), settings.out.resolve())).as_posix(),
        jobs=jobs,
        factors=pd.DataFrame([job.factors for job in sweep.jobs], jobs.index),
        comparisons=[JobComparison(group, settings.seed) for group in comparable(entries)],
        metrics={number: found.metrics for number, found in results.items()},
        synthetic=any(found.settings["data"]["demo"] for found in results.values()),
        given_true_classes=[
            number
            for number, found in results.items()
            if found.settings["chain"]["upstream"] == "labels" and len(found.entries) > 1
        ],
    )
    with outputs.writing(settings.out, settings.overwrite, settings.record) as folder:
        for name, table in report.tables().items():
            marked = table.assign(data="synthetic") if report.synthetic else table
            write_csv(folder / f"{name}.csv", marked)
        report.write(folder)
    for warning in [SYNTHETIC] * report.synthetic + report.warnings():
        console.print(f"! {warning}", style="yellow")
    for line in [*report.headlines(), f"Results: {settings.out / 'report.html'}"]:
        console.print(line)
    return 0 if (jobs["state"] == "finished").all() else 1


def _read_jobs(sweep: Sweep) -> tuple[pd.DataFrame, dict[int, JobResults]]:
    """Every job's state and message, and the results of those that can be compared."""
    rows, results = [], {}
    for number, record in enumerate(sweep.records()):
        state, message = str(record.state), record.why
        if record.status == 1:
            message = "Some of its cases failed. Its cases.csv gives the reasons."
        if state == "finished" and sweep.command == "train":
            try:
                results[number] = read_job(sweep, number)
            except InputError as error:
                state, message = "unreadable", str(error)
            else:
                if not results[number].entries:
                    message = "It has no cross-validated predictions, so it is not ranked."
        rows.append((state, message, " ".join(sweep.jobs[number].overrides)))
    jobs = pd.DataFrame(rows, columns=["state", "message", "overrides"])
    return jobs.rename_axis("job"), results
