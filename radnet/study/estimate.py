"""How long the classifiers will take: a count of their fits, times the cost of one fit here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from radnet.estimators.chain import Plan
from radnet.estimators.learners import new_learner
from radnet.estimators.prepared import PreparedRows
from radnet.estimators.search import SearchGrid
from radnet.estimators.settings import ModelSettings, Step
from radnet.execution.console import progress
from radnet.features.extractors import extractors
from radnet.features.table import Feature, FeatureTable
from radnet.pipeline.cohorts import feature_table
from radnet.pipeline.measurement import MeasurementPlan
from radnet.settings.commands import Incremental, TrainSettings
from radnet.study.design import Design
from radnet.study.references import parts, refits, with_members

# Real features are much alike, which decides how many pass a selection step.
_FACTORS = 40


@dataclass(frozen=True)
class Estimate:
    fits: int
    seconds: float
    folds: int

    def __str__(self) -> str:
        minutes = self.seconds / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(minutes, 1):.0f} min"
        return (
            f"Estimate: {self.fits:,} fits of classifiers in {self.folds} folds take about "
            f"{duration} of one core, from timing one of each here. Workers share the folds. "
            "Images, the CNN and explanations come on top."
        )


def estimate(plans: Sequence[Plan], design: Design, settings: TrainSettings) -> Estimate:
    samples, how = _simulated(design, settings), settings.incremental
    others: list[Plan] = []
    if isinstance(how, Incremental) and how.refit_primary and design.split.folds:
        chosen = parts(how.parts, samples.columns)
        primary = with_members(plans[0], {t: _kept(r) for t, r in plans[0].models.items()})
        others = refits(primary, chosen)
    # Models of one fold share their preparation, and the fits of a classifier that several have.
    work: dict[str, tuple[str, ModelSettings, dict[str, tuple[Step, int]]]] = {}
    for plan in (*plans, *others):
        for position, (target, model) in enumerate(plan.models.items()):
            chained = plan.upstream != "none"
            apart = plan in others or (chained and position > 0)
            key = repr((target, model.groups, model.select, apart and plan.name))
            members = work.setdefault(key, (target, model, {}))[2]
            for step in model.model.members.values():
                inner = _inner_fits(model, step, chained and position < len(plan.models) - 1)
                members[repr(step)] = step, max(inner, members.get(repr(step), (step, 0))[1])
    fits, seconds = 0, 0.0
    with progress("Timing one fit of each classifier", len(work)) as advance:
        for target, model, members in work.values():
            truth = design.truth.loc[samples.table.index].dropna(subset=target)
            known = samples.subset(truth.index)
            fits += sum(1 + inner for _, inner in members.values())
            seconds += _seconds(known, truth, model, list(members.values()))
            advance()
    folds = 1 + len(design.split.folds)
    return Estimate(fits * folds, seconds * folds, folds)


def _kept(model: ModelSettings) -> list[str]:
    """The members of the fitted model, supposing that model=best takes the largest grid."""
    members = model.model.members
    if model.model.method != "best":
        return list(members)
    return [max(members, key=lambda name: SearchGrid((), members[name]).size)]


def _inner_fits(model: ModelSettings, step: Step, passes_on: bool) -> int:
    if model.search.name != "none":
        trials = SearchGrid(model.select, step).trials(model.search)
        return trials * model.inner_folds * model.inner_repeats
    if model.model.method == "best":
        return model.inner_folds * model.inner_repeats
    adjusted = model.calibration != "none" or not isinstance(model.threshold, float)
    adjusted |= model.outcome.recalibrated
    stacked = model.model.method == "stacking"
    return model.inner_folds * (
        passes_on or adjusted or stacked or new_learner(step, model).needs_sigmoid
    )


def _seconds(
    samples: FeatureTable,
    truth: pd.DataFrame,
    model: ModelSettings,
    members: Sequence[tuple[Step, int]],
) -> float:
    """The time to fit one target in one fold."""
    y, model = model.outcome.encode(truth), replace(model, cnn=None)
    grids = [SearchGrid(model.select, step) for step, _ in members]
    candidates = [grid.candidate(grid.start).unrepeated() for grid in grids]

    def prepare() -> PreparedRows:
        rows = PreparedRows(samples, y, np.empty((len(samples), 0)), model, "cpu")
        rows.selected(candidates[0].select)
        return rows

    def fit(number: int) -> None:
        rows.fit(candidates[number]).logits(rows.inputs[:: model.inner_folds])

    rows = prepare()
    folds = min(max(inner for _, inner in members), model.inner_folds * model.inner_repeats)
    fitting = [(1 + inner) * _timed(partial(fit, n)) for n, (_, inner) in enumerate(members)]
    return (folds + model.inner_repeats) * _timed(prepare) + sum(fitting)


def _timed(work: Callable[[], object]) -> float:
    """The CPU time of a second call, since the first includes imports."""
    work()
    start = time.thread_time()
    work()
    return time.thread_time() - start


def _simulated(design: Design, settings: TrainSettings) -> FeatureTable:
    """The training cases, with random numbers for the features that are yet to be measured."""
    cohort = design.cohort.subset(design.split.training)
    given = feature_table(cohort, design.clinical, None, {})
    table, features = given.table, dict(given.features)
    if protocol := design.protocol:
        jobs = extractors(settings.features.resolved(protocol), protocol, None)
        measured = MeasurementPlan(protocol, jobs).features
        if cohort.pairs:
            measured |= {one.name: one for one in map(Feature.change, measured.values())}
        names, features = list(measured), measured | features
        random = np.random.default_rng(0)
        factors = random.standard_normal((len(table), _FACTORS))
        groups = design.outcomes[0].categories(design.truth.loc[table.index])
        factors[:, :5] += groups.factorize()[0][:, None]
        values = factors[:, random.integers(_FACTORS, size=len(names))]
        values += random.uniform(0, 1, len(names)) * random.standard_normal(values.shape)
        table = pd.DataFrame(values, table.index, names).join(table)
    return FeatureTable(table, features, cohort.patients, cohort.sites)
