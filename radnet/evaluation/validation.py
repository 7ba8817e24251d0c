"""Fitting every model in every round, and predicting only what it has not seen."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import pandas as pd
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from radnet.cohort.split import TRAIN, Fold, Split
from radnet.errors import InputError
from radnet.estimators.chain import Chain, Plan, Prediction
from radnet.evaluation.scored import Scored
from radnet.execution.console import console, progress
from radnet.features.table import FeatureTable

CROSS_VALIDATED = "cv"
_KEPT_REFITS = 10
# Worker processes take about this long to start.
_WORTH_WORKERS_SECONDS = 8


@dataclass(frozen=True)
class ValidatedModel:
    """A model fitted on all training cases, and its predictions from every round."""

    chain: Chain
    # The same model from the first few rounds, each fitted on fewer patients.
    refits: list[Chain]
    predictions: dict[str, Prediction]
    # For each row of the predictions: `repeat`, and `split`, which is "cv" for a training case
    # predicted in a round, "train" for one that was fitted on, or the name of a held-out part.
    rows: pd.DataFrame
    # The final fit, and then the others.
    rounds: Sequence[Fold]

    @property
    def name(self) -> str:
        return self.chain.name

    def scored(self, truth: pd.DataFrame, patients: pd.Series) -> Iterator[Scored]:
        """Cases that a model was fitted on are never scored."""
        ids, parts = self.rows.index, self.rows["split"].to_numpy()
        for target, found in self.predictions.items():
            names = found.probabilities.columns
            known = names.get_indexer(truth.loc[ids, target])
            for part in sorted(
                set(parts) - {TRAIN}, key=lambda name: (name != "cv", name != "test", name)
            ):
                if (rows := (parts == part) & (known >= 0)).any():
                    yield Scored(
                        model=self.name,
                        target=target,
                        part=part,
                        names=tuple(names),
                        ids=ids.to_numpy(),
                        patients=patients[ids].to_numpy(),
                        repeats=self.rows["repeat"].to_numpy(),
                        truth=known,
                        decided=names.get_indexer(found.classes),
                        probabilities=found.probabilities.to_numpy(),
                    ).take(rows)


Fitted = list[tuple[Chain | None, dict[str, Prediction]]]


def validate(
    title: str,
    plans: Sequence[Plan],
    samples: FeatureTable,
    outcomes: pd.DataFrame,
    split: Split,
    device: str,
    workers: int,
) -> list[ValidatedModel]:
    last = Fold(split.training, split.held_out if split.rounds else samples.table.index)
    rounds = [last, *split.rounds]
    with progress(title, len(rounds)) as advance:
        results = []
        for fitted in _each_round(plans, samples, outcomes, rounds, device, workers):
            results.append(fitted)
            advance()
    parts = [split.parts[last.predicted], *[CROSS_VALIDATED] * len(split.rounds)]
    rows = pd.concat(
        pd.DataFrame({"split": part, "repeat": one.repeat}, one.predicted)
        for part, one in zip(parts, rounds, strict=True)
    )
    order = samples.table.index.get_indexer(rows.index).argsort(kind="stable")
    validated = []
    for fits in zip(*results, strict=True):
        final, *refits = (chain for chain, _ in fits if chain is not None)
        predictions = _joined([found for _, found in fits], order)
        validated.append(ValidatedModel(final, refits, predictions, rows.iloc[order], rounds))
    return validated


def _each_round(
    plans: Sequence[Plan],
    samples: FeatureTable,
    outcomes: pd.DataFrame,
    rounds: Sequence[Fold],
    device: str,
    workers: int,
) -> Iterator[Fitted]:
    """In order. Rounds go to worker processes if they are slow enough to gain by it."""
    jobs = [
        (plans, samples, outcomes, one, device, number <= _KEPT_REFITS)
        for number, one in enumerate(rounds)
    ]
    parallel = workers > 1 and not (any(plan.trains_networks for plan in plans) and _on_gpu(device))
    # A search or a CNN is slow for certain. Otherwise the second round tells, since the first
    # also pays for imports.
    slow = any(r.cnn or r.search.name != "none" for plan in plans for r in plan.recipes.values())
    while jobs and not (parallel and slow):
        start = time.monotonic()
        yield _fit_round(*jobs.pop(0))
        ahead = (time.monotonic() - start) * len(jobs)
        slow = len(jobs) < len(rounds) - 1 and ahead > _WORTH_WORKERS_SECONDS
    if len(jobs) > 1:
        run = joblib.Parallel(min(workers, len(jobs)), return_as="generator")
        try:
            yield from run(joblib.delayed(_fit_quietly)(*job) for job in jobs)
        except TerminatedWorkerError as error:
            raise InputError(
                "A process died while fitting a validation round, as when memory runs out. Use "
                "fewer workers. The same command resumes from the cache."
            ) from error
    elif jobs:
        yield _fit_round(*jobs[0])


def _on_gpu(device: str) -> bool:
    from radnet.networks.runtime import find_device

    return find_device(device).type != "cpu"


def _fit_round(
    plans: Sequence[Plan],
    samples: FeatureTable,
    outcomes: pd.DataFrame,
    one: Fold,
    device: str,
    keep: bool,
) -> Fitted:
    training, held = samples.subset(one.fitted_on), samples.subset(one.predicted)
    shared: dict[str, Any] = {}
    # As in a worker process, so that not even the last digit depends on where a round ran.
    with threadpool_limits(1, "blas"):
        chains = [plan.fit(training, outcomes.loc[one.fitted_on], device, shared) for plan in plans]
        return [(chain if keep else None, chain.predict(held, outcomes)[0]) for chain in chains]


def _fit_quietly(*job: Any) -> Fitted:
    before, console.quiet = console.quiet, True
    try:
        return _fit_round(*job)
    finally:
        console.quiet = before


def _joined(parts: Sequence[Mapping[str, Prediction]], order: Any) -> dict[str, Prediction]:
    return {
        target: Prediction(
            pd.concat(part[target].probabilities for part in parts).iloc[order],
            pd.concat(part[target].classes for part in parts).iloc[order],
        )
        for target in parts[0]
    }
