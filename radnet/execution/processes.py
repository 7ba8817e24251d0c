"""Work in other processes, any of which may die."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from radnet.execution.lifetime import end_with

Item = TypeVar("Item")
Output = TypeVar("Output")


class Died:
    """In place of the outcome of an item that ends its process even when it runs alone."""


def worker_options() -> dict[str, Any]:
    """Keywords for every pool of processes on this machine."""
    return {"initializer": _start_worker, "initargs": (os.getpid(),)}


def _start_worker(run: int) -> None:
    end_with(run)
    # loky restarts a worker that has grown by 300 MB since its first task, taking that for a leak.
    # Ours grow by as much when a later stage imports torch or compiles kernels.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def each_in_workers(
    work: Callable[[Item], Output], items: Mapping[str, Item], workers: int
) -> Iterator[tuple[str, Output | Died]]:
    """Names and outcomes as they finish, on two or more workers of joblib's current backend.

    A death breaks the whole pool without saying whose it was, so each item that had been handed
    out is then tried alone.
    """
    waiting = dict(items)
    handed_out: list[str] = []
    folder = Path.cwd()

    def tasks(names: list[str]) -> Iterator[Any]:
        for name in names:
            handed_out.append(name)
            yield joblib.delayed(_named)(work, name, items[name], folder)

    def run(names: list[str]) -> Iterator[tuple[str, Output]]:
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
            for name in [name for name in handed_out if name in waiting]:
                # Any other break, such as a task that cannot be unpickled, is not the item's fault.
                try:
                    yield from run([name])
                except TerminatedWorkerError:
                    del waiting[name]
                    yield name, Died()


def _named(
    work: Callable[[Item], Output], name: str, item: Item, folder: Path
) -> tuple[str, Output]:
    # A worker outlasts a change of the working folder. One on another machine may not have it.
    if folder.is_dir():
        os.chdir(folder)
    return name, work(item)
