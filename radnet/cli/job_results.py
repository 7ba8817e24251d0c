"""Reading back what a sweep's finished job wrote."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radnet.cohort.outcome import Outcome
from radnet.errors import InputError
from radnet.evaluation.factors import JobPredictions
from radnet.evaluation.scored import Scored
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.execution.sweep import Sweep
from radnet.files import read_json, unquote_formula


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
        entries = list(_entries(predictions, patients, sweep, number))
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


def _entries(
    table: pd.DataFrame, patients: pd.Series, sweep: Sweep, number: int
) -> Iterator[JobPredictions]:
    # Before `split`, each target's column is followed by those of its probabilities.
    columns = list(table.columns)
    end = columns.index("split")
    starts = [place for place in range(end) if columns[place].startswith("predicted_")]
    if not starts:
        raise ValueError("predictions.csv has no column predicted_<target>. Run the job again.")
    crossed = table["split"] == CROSS_VALIDATED
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        target, scores = columns[start].removeprefix("predicted_"), columns[start + 1 : stop]
        outcome = Outcome(target, tuple(name.removeprefix(f"prob_{target}_") for name in scores))
        truth = table[outcome.true_column]
        known = truth.isin(outcome.classes)
        if not len(rows := table[crossed & known]):
            continue
        repeats = rows["repeat"] if "repeat" in rows else np.zeros(len(rows))
        scored = Scored(
            model=str(number),
            outcome=outcome,
            part=CROSS_VALIDATED,
            ids=rows["case_id"].to_numpy(),
            patients=patients[rows["case_id"]].to_numpy(),
            repeats=np.asarray(repeats).astype(int),
            truth=outcome.encode(truth[rows.index]),
            decided=outcome.encode(rows[columns[start]]),
            probabilities=rows[scores].to_numpy(float),
        )
        classes = truth[known].groupby(table["case_id"]).first().reindex(patients.index)
        held_out = frozenset(patients[table.loc[~crossed, "case_id"]])
        yield JobPredictions(number, sweep.jobs[number].factors, scored, classes, held_out)
