"""Reading back what a sweep's finished job wrote."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radnet.cohort.outcome import Classes, Outcome, Regression, Survival
from radnet.errors import InputError
from radnet.evaluation.factors import JobPredictions
from radnet.evaluation.scored import Scored
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.execution.sweep import Sweep
from radnet.files import read_json, unquote_formula
from radnet.settings.commands import task_of


@dataclass(frozen=True)
class JobResults:
    settings: dict[str, Any]
    entries: list[JobPredictions]
    # Its cross-validated rows of metrics.csv.
    metrics: pd.DataFrame


def read_job(sweep: Sweep, number: int) -> JobResults:
    folder = sweep.out(number)
    try:
        settings = read_json(folder / "run.json")["settings"]
        predictions, metrics = _read(folder / "predictions.csv"), _read(folder / "metrics.csv")
        patients = _patients(folder)
        entries = list(_entries(predictions, settings, patients, sweep, number))
        metrics = metrics[metrics["split"] == CROSS_VALIDATED]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Its results cannot be read: {error}") from error
    return JobResults(settings, entries, metrics)


def _read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=object, na_filter=False)
    return table.rename(columns=unquote_formula).map(unquote_formula)


def _patients(folder: Path) -> pd.Series:
    """The patient of each usable case."""
    listed = _read(folder / "cases.csv").set_index("case_id")
    return listed.loc[listed["status"].isin(["ok", "review"]), "patient_id"]


def _outcomes(columns: list[str], settings: dict[str, Any]) -> Iterator[Outcome]:
    """From the columns of predictions.csv."""
    task, end = task_of(settings.get("task"), settings.get("event")), columns.index("split")
    if task == "survival":
        yield Survival(columns[1].removeprefix("risk_"), settings["event"])
        return
    # Before `split`, each target's column is followed by those of its probabilities.
    starts = [place for place in range(end) if columns[place].startswith("predicted_")]
    if not starts:
        raise ValueError("predictions.csv has no column predicted_<target>. Run the job again.")
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        target = columns[start].removeprefix("predicted_")
        names = (name.removeprefix(f"prob_{target}_") for name in columns[start + 1 : stop])
        yield Regression(target) if task == "regression" else Classes(target, tuple(names))


def _entries(
    table: pd.DataFrame, settings: dict[str, Any], patients: pd.Series, sweep: Sweep, number: int
) -> Iterator[JobPredictions]:
    crossed = table["split"] == CROSS_VALIDATED
    for outcome in _outcomes(list(table.columns), settings):
        truth = table[list(outcome.true_columns.values())].set_axis(outcome.columns, axis=1)
        known = (truth != "").all(axis=1)
        if not len(rows := table[crossed & known]):
            continue
        # Only the headline metric is computed again, which takes no decisions.
        nothing = np.zeros(len(rows), dtype=int)
        scored = Scored(
            model=str(number),
            outcome=outcome,
            part=CROSS_VALIDATED,
            ids=rows["case_id"].to_numpy(),
            patients=patients[rows["case_id"]].to_numpy(),
            repeats=np.asarray(rows.get("repeat", nothing)).astype(int),
            truth=outcome.encode(truth.loc[rows.index]),
            decided=nothing,
            scores=rows[outcome.score_columns].to_numpy(float),
            folds=np.asarray(rows.get("fold", nothing)).astype(int),
        )
        values = truth[known].agg(" ".join, axis=1).groupby(table["case_id"]).first()
        held_out = frozenset(patients[table.loc[~crossed, "case_id"]])
        factors = sweep.jobs[number].factors
        yield JobPredictions(number, factors, scored, values.reindex(patients.index), held_out)
