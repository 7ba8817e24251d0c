"""Trying settings of the selection and the classifier by inner cross-validation."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from radnet.errors import InputError
from radnet.estimators.member import Candidate
from radnet.estimators.settings import Search, Step
from radnet.execution.console import progress

MAX_GRID = 10_000
# For each setting that is searched, a position in its list of values.
Point = tuple[int, ...]


class SearchGrid:
    """Every combination of the values in some steps' `space`."""

    def __init__(self, select: Sequence[Step], model: Step) -> None:
        self.steps = [*select, model]
        self.axes = [(index, name) for index, step in enumerate(self.steps) for name in step.space]
        self.sizes = [len(self.steps[index].space[name]) for index, name in self.axes]
        self.size = math.prod(self.sizes)

    def candidate(self, point: Point) -> Candidate:
        fixed = [step.with_params({}) for step in self.steps]
        for (index, name), position in zip(self.axes, point, strict=True):
            fixed[index] = fixed[index].with_params({name: self.steps[index].space[name][position]})
        return Candidate(tuple(fixed[:-1]), fixed[-1])

    @property
    def start(self) -> Point:
        """The point of the steps' own settings, or the middle of a list that lacks the value."""
        own = [(self.steps[i].space[n], self.steps[i].params.get(n)) for i, n in self.axes]
        return tuple(values.index(v) if v in values else len(values) // 2 for values, v in own)

    def trials(self, search: Search) -> int:
        count = min(self.size, search.trials or self.size)
        if count > MAX_GRID:
            raise InputError(
                f"The search has {count:,} candidates, over the limit of {MAX_GRID:,}. Use "
                "search=random or bayesian, with fewer trials."
            )
        return count

    def points(self, count: int, seed: int) -> Iterable[Point]:
        """The whole grid, or the start and other points at random."""
        if count == self.size:
            return product(*map(range, self.sizes))
        drawn = np.random.default_rng(seed).choice(self.size, count, replace=False)
        others = (tuple(map(int, np.unravel_index(index, self.sizes))) for index in drawn)
        return list(dict.fromkeys([self.start, *others]))[:count]


def tune(
    grid: SearchGrid, search: Search, score: Callable[[Candidate], float], seed: int
) -> list[tuple[Candidate, float]]:
    """Every candidate that was tried with its score, best first. Of equals, the earlier wins."""
    tried: dict[Point, tuple[Candidate, float]] = {}

    def attempt(point: Point) -> float:
        if point not in tried:
            candidate = grid.candidate(point)
            tried[point] = candidate, score(candidate)
            advance()
        return tried[point][1]

    count = grid.trials(search)
    with progress(f"Tuning {grid.steps[-1].name}", count) as advance:
        if count < grid.size and search.name == "bayesian":
            _bayesian(grid, attempt, count, seed)
        else:
            for point in grid.points(count, seed):
                attempt(point)
    return sorted(tried.values(), key=lambda pair: -pair[1])


def _bayesian(grid: SearchGrid, attempt: Callable[[Point], float], trials: int, seed: int) -> None:
    """Optuna's TPE over positions in each list, so neighbours in a list count as alike."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=max(3, trials // 4), seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial({str(axis): position for axis, position in enumerate(grid.start)})
    study.optimize(
        lambda trial: attempt(
            tuple(trial.suggest_int(str(axis), 0, size - 1) for axis, size in enumerate(grid.sizes))
        ),
        trials,
    )
