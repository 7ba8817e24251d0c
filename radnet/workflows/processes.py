"""Work in other processes, any of which may die."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Died:
    """In place of the outcome of an item that ends its process even when it runs alone."""


def each_in_workers(
    work: Callable[[Item], Outcome], items: Mapping[str, Item], workers: int
) -> Iterator[tuple[str, Outcome | Died]]:
    """Names and outcomes as they finish, on joblib's current backend. One worker is this process.

    A death breaks the whole pool without saying whose it was, so each item that had been handed
    out is then tried alone.
    """
    waiting = dict(items)
    handed_out: list[str] = []

    def tasks(names: list[str]) -> Iterator[Any]:
        for name in names:
            handed_out.append(name)
            yield joblib.delayed(_named)(work, name, items[name])

    def run(names: list[str]) -> Iterator[tuple[str, Outcome]]:
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        outcomes = pool(tasks(names))
        try:
            for name, outcome in outcomes:
                del waiting[name]
                yield name, outcome
        finally:
            # When the caller stops the run, joblib would warn of unused results.
            with warnings.catch_warnings(action="ignore"):
                outcomes.close()

    while waiting:
        handed_out.clear()
        try:
            yield from run(list(waiting))
        except BrokenExecutor:
            if workers == 1:
                raise
            for name in [name for name in handed_out if name in waiting]:
                try:
                    yield from run([name])
                except BrokenExecutor:
                    del waiting[name]
                    yield name, Died()


def _named(work: Callable[[Item], Outcome], name: str, item: Item) -> tuple[str, Outcome]:
    return name, work(item)
