"""How long the classifiers will take: a count of their fits, times the cost of one fit here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from radnet.estimators.chain import Plan
from radnet.estimators.learners import needs_sigmoid
from radnet.estimators.prepared import PreparedRows
from radnet.estimators.search import SearchGrid
from radnet.estimators.settings import ModelSettings, Step
from radnet.execution.console import progress
from radnet.features.extractors import column_names
from radnet.features.table import FeatureTable
from radnet.settings.commands import Incremental, TrainSettings
from radnet.study.design import Design
from radnet.study.references import parts, refits, with_members

# Real features are much alike, which decides how many pass a selection step.
_FACTORS = 40


@dataclass(frozen=True)
class Estimate:
    fits: int
    seconds: float
    rounds: int

    def __str__(self) -> str:
        minutes = self.seconds / 60
        duration = f"{minutes / 60:.1f} hours" if minutes > 90 else f"{max(minutes, 1):.0f} min"
        return (
            f"Estimate: {self.fits:,} fits of classifiers in {self.rounds} rounds take about "
            f"{duration} of one core, from timing one of each here. Workers share the rounds. "
            "Images, the CNN and explanations come on top."
        )


def estimate(plans: Sequence[Plan], design: Design, settings: TrainSettings) -> Estimate:
    samples, how = _stand_in(design, settings), settings.incremental
    others: list[Plan] = []
    if isinstance(how, Incremental) and how.refit_primary and design.split.rounds:
        chosen = parts(how.parts, list(samples.table), design.layout)
        primary = with_members(plans[0], {t: _kept(r) for t, r in plans[0].recipes.items()})
        others = refits(primary, chosen)
    # Models of one round share their preparation, and the fits of a classifier that several have.
    work: dict[str, tuple[str, ModelSettings, dict[str, tuple[Step, int]]]] = {}
    for plan in (*plans, *others):
        for position, (target, recipe) in enumerate(plan.recipes.items()):
            chained = plan.upstream != "none"
            apart = plan in others or (chained and position > 0)
            key = repr((target, recipe.groups, recipe.select, apart and plan.name))
            members = work.setdefault(key, (target, recipe, {}))[2]
            for step in recipe.model.members.values():
                inner = _inner_fits(recipe, step, chained and position < len(plan.recipes) - 1)
                members[repr(step)] = step, max(inner, members.get(repr(step), (step, 0))[1])
    fits, seconds = 0, 0.0
    with progress("Timing one fit of each classifier", len(work)) as advance:
        for target, recipe, members in work.values():
            outcome = design.outcomes.loc[samples.table.index, target].dropna()
            known = samples.subset(outcome.index)
            fits += sum(1 + inner for _, inner in members.values())
            seconds += _seconds(known, outcome, recipe, list(members.values()))
            advance()
    rounds = 1 + len(design.split.rounds)
    return Estimate(fits * rounds, seconds * rounds, rounds)


def _kept(recipe: ModelSettings) -> list[str]:
    """The members of the fitted model, supposing that model=best takes the largest grid."""
    members = recipe.model.members
    if recipe.model.method != "best":
        return list(members)
    return [max(members, key=lambda name: SearchGrid((), members[name]).size)]


def _inner_fits(recipe: ModelSettings, step: Step, hands_on: bool) -> int:
    if recipe.search.name != "none":
        trials = SearchGrid(recipe.select, step).trials(recipe.search)
        return trials * recipe.inner_folds * recipe.inner_repeats
    if recipe.model.method == "best":
        return recipe.inner_folds * recipe.inner_repeats
    adjusted = recipe.calibration != "none" or not isinstance(recipe.threshold, float)
    stacked = recipe.model.method == "stacking"
    return recipe.inner_folds * (hands_on or adjusted or stacked or needs_sigmoid(step))


def _seconds(
    samples: FeatureTable,
    outcome: pd.Series,
    recipe: ModelSettings,
    members: Sequence[tuple[Step, int]],
) -> float:
    """Of one round's fit of one target."""
    classes, recipe = outcome.map(recipe.classes.index).to_numpy(int), replace(recipe, cnn=None)
    grids = [SearchGrid(recipe.select, step) for step, _ in members]
    candidates = [grid.candidate(grid.start).unrepeated() for grid in grids]

    def prepare() -> PreparedRows:
        rows = PreparedRows(samples, classes, np.empty((len(samples), 0)), recipe, "cpu")
        rows.selected(candidates[0].select)
        return rows

    def fit(number: int) -> None:
        rows.fit(candidates[number]).logits(rows.inputs[:: recipe.inner_folds])

    rows = prepare()
    folds = min(max(inner for _, inner in members), recipe.inner_folds * recipe.inner_repeats)
    fitting = [(1 + inner) * _timed(partial(fit, n)) for n, (_, inner) in enumerate(members)]
    return (folds + recipe.inner_repeats) * _timed(prepare) + sum(fitting)


def _timed(work: Callable[[], object]) -> float:
    """The second call, since the first pays for imports."""
    work()
    start = time.thread_time()
    work()
    return time.thread_time() - start


def _stand_in(design: Design, settings: TrainSettings) -> FeatureTable:
    """The training cases, with random numbers for the features that are yet to be measured."""
    cohort = design.cohort.subset(design.split.training)
    table = cohort.predictors
    if protocol := design.protocol:
        names = column_names(settings.features.resolved(protocol), protocol)
        random = np.random.default_rng(0)
        factors = random.standard_normal((len(table), _FACTORS))
        factors[:, :5] += design.outcomes.loc[table.index].iloc[:, 0].factorize()[0][:, None]
        values = factors[:, random.integers(_FACTORS, size=len(names))]
        values += random.uniform(0, 1, len(names)) * random.standard_normal(values.shape)
        table = pd.DataFrame(values, table.index, names).join(table)
    return FeatureTable(table, cohort.patients, cohort.sites)
