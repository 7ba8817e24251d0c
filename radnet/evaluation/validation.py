"""Fitting every model in every fold, and predicting only what it has not seen."""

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
from radnet.estimators.chain import Chain, Plan, Prediction, prediction_table
from radnet.evaluation.scored import Scored
from radnet.execution.console import progress, quiet
from radnet.features.table import FeatureTable

CROSS_VALIDATED = "cv"
_KEPT_REFITS = 10
# Worker processes take about this long to start.
_WORTH_WORKERS_SECONDS = 8


@dataclass(frozen=True)
class ValidatedModel:
    """A model fitted on all training cases, and its predictions from every fold."""

    chain: Chain
    # The same model from the first few folds, each fitted on fewer patients.
    refits: list[Chain]
    predictions: dict[str, Prediction]
    # For each row of the predictions: `repeat`, `fold`, and `split`, which is "cv" for a training
    # case predicted in a fold, "train" for one that was fitted on, or the name of a held-out part.
    rows: pd.DataFrame
    # The final fit, and then the others.
    folds: Sequence[Fold]

    @property
    def name(self) -> str:
        return self.chain.name

    def table(self, truth: pd.DataFrame) -> pd.DataFrame:
        """The rows of predictions.csv."""
        parts, repeats = self.rows["split"], self.rows["repeat"]
        table = prediction_table(self.predictions).assign(split=parts.to_numpy())
        if repeats.any():
            table["repeat"] = repeats.where(parts == CROSS_VALIDATED).astype("Int64").array
        outcomes = [found.outcome for found in self.predictions.values()]
        if outcomes[0].recalibrated and (folds := self.rows["fold"]).any():
            table["fold"] = folds.where(parts == CROSS_VALIDATED).astype("Int64").array
        columns = {name: true for one in outcomes for name, true in one.true_columns.items()}
        return table.reset_index().join(truth.rename(columns=columns), on="case_id")

    def scored(self, truth: pd.DataFrame, patients: pd.Series) -> Iterator[Scored]:
        """The predictions of each target and part. Cases that were fitted on are never scored."""
        ids, parts = self.rows.index, self.rows["split"].to_numpy()
        for found in self.predictions.values():
            known = found.outcome.known(truth.loc[ids]).to_numpy()
            for part in sorted(
                set(parts) - {TRAIN}, key=lambda name: (name != "cv", name != "test", name)
            ):
                if (rows := (parts == part) & known).any():
                    yield Scored(
                        model=self.name,
                        outcome=found.outcome,
                        part=part,
                        ids=ids.to_numpy(),
                        patients=patients[ids].to_numpy(),
                        repeats=self.rows["repeat"].to_numpy(),
                        truth=found.outcome.encode(truth.loc[ids]),
                        decided=pd.Index(found.outcome.labels).get_indexer(found.decided),
                        scores=found.scores.to_numpy(),
                        folds=self.rows["fold"].to_numpy(),
                    ).take(rows)


Fitted = list[tuple[Chain | None, dict[str, Prediction]]]


def validate(
    title: str,
    plans: Sequence[Plan],
    samples: FeatureTable,
    truth: pd.DataFrame,
    split: Split,
    device: str,
    workers: int,
) -> list[ValidatedModel]:
    last = Fold(split.training, split.held_out if split.folds else samples.table.index)
    folds = [last, *split.folds]
    with progress(title, len(folds)) as advance:
        results = []
        for found in _each_fold(plans, samples, truth, folds, device, workers):
            results.append(found)
            advance()
    parts = [split.parts[last.predicted], *[CROSS_VALIDATED] * len(split.folds)]
    rows = pd.concat(
        pd.DataFrame({"split": part, "repeat": one.repeat, "fold": number}, one.predicted)
        for number, (part, one) in enumerate(zip(parts, folds, strict=True))
    )
    order = samples.table.index.get_indexer(rows.index).argsort(kind="stable")
    validated = []
    for fits in zip(*results, strict=True):
        final, *refits = (chain for chain, _ in fits if chain is not None)
        predictions = _joined([found for _, found in fits], order)
        validated.append(ValidatedModel(final, refits, predictions, rows.iloc[order], folds))
    return validated


def _each_fold(
    plans: Sequence[Plan],
    samples: FeatureTable,
    truth: pd.DataFrame,
    folds: Sequence[Fold],
    device: str,
    workers: int,
) -> Iterator[Fitted]:
    """Each fold's fits in order, from worker processes if they are slow enough to gain by it."""
    jobs = [(plans, samples, truth, one, device, number) for number, one in enumerate(folds)]
    # A search or a CNN is slow for certain. Otherwise the second fold tells, since the first
    # also pays for imports.
    slow = any(r.cnn or r.search.name != "none" for plan in plans for r in plan.models.values())
    while jobs and not (workers > 1 and slow):
        start = time.monotonic()
        yield _fit_fold(*jobs.pop(0))
        ahead = (time.monotonic() - start) * len(jobs)
        slow = len(jobs) < len(folds) - 1 and ahead > _WORTH_WORKERS_SECONDS
    if len(jobs) > 1:
        run = joblib.Parallel(min(workers, len(jobs)), return_as="generator")
        try:
            yield from run(joblib.delayed(_fit_quietly)(*job) for job in jobs)
        except TerminatedWorkerError as error:
            raise InputError(
                "A process died while fitting a validation fold, as when memory runs out. Use "
                "fewer workers. The same command resumes from the cache."
            ) from error
    elif jobs:
        yield _fit_fold(*jobs[0])


def _fit_fold(
    plans: Sequence[Plan],
    samples: FeatureTable,
    truth: pd.DataFrame,
    one: Fold,
    device: str,
    number: int,
) -> Fitted:
    """Fit 0 is the final one."""
    keep, final = number <= _KEPT_REFITS, number == 0
    training, held = samples.subset(one.fitted_on), samples.subset(one.predicted)
    shared: dict[str, Any] = {}
    # As in a worker process, so that not even the last digit depends on where a fold ran.
    with threadpool_limits(1, "blas"):
        chains = [
            plan.fit(training, truth.loc[one.fitted_on], device, shared, final) for plan in plans
        ]
        return [(chain if keep else None, chain.predict(held, truth)[0]) for chain in chains]


def _fit_quietly(*job: Any) -> Fitted:
    with quiet():
        return _fit_fold(*job)


def _joined(parts: Sequence[Mapping[str, Prediction]], order: Any) -> dict[str, Prediction]:
    return {
        target: Prediction(
            parts[0][target].outcome,
            pd.concat(part[target].scores for part in parts).iloc[order],
            pd.concat(part[target].decided for part in parts).iloc[order],
        )
        for target in parts[0]
    }
