"""Running items in worker processes, so that a crash fails only the item that caused it."""

import multiprocessing.util
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from functools import cache
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from radnet.execution.lifetime import end_with

# A lone worker's function and items. They arrive together, so a shared network is loaded once.
_stage: dict[str, Any] = {}


class Died:
    """Returned for an item that kills its worker even when it runs alone."""


def worker_options() -> dict[str, Any]:
    """Keywords for every pool of processes on this machine."""
    return {"initializer": _start_worker, "initargs": (os.getpid(),)}


def _start_worker(parent: int) -> None:
    end_with(parent)
    # loky restarts a worker that has grown by 300 MB since its first task, taking that for a leak.
    # Ours grow by as much when a later stage imports torch or compiles kernels.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def each_in_workers[Item, Output](
    work: Callable[[Item], Output], items: Mapping[str, Item], workers: int
) -> Iterator[tuple[str, Output | Died]]:
    """Each item's name and result as it finishes, on two or more workers of joblib's backend.

    A worker's death breaks the whole pool and does not say which item caused it. So each item that
    had been handed out is then tried alone.
    """
    waiting = dict(items)
    handed_out: list[str] = []
    folder = Path.cwd()

    def tasks(names: list[str]) -> Iterator[Any]:
        for name in names:
            handed_out.append(name)
            yield joblib.delayed(_run_named)(work, name, items[name], folder)

    def run(names: list[str]) -> Iterator[tuple[str, Output]]:
        pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        results = pool(tasks(names))
        try:
            for name, result in results:
                del waiting[name]
                yield name, result
        finally:
            # When the caller stops the run, joblib would warn of unused results.
            with warnings.catch_warnings(action="ignore"):
                results.close()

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


def _run_named[Item, Output](
    work: Callable[[Item], Output], name: str, item: Item, folder: Path
) -> tuple[str, Output]:
    # A reused worker may be in an earlier working folder. A remote one may not have this folder.
    if folder.is_dir():
        os.chdir(folder)
    return name, work(item)


def can_start_worker() -> bool:
    """A daemon process cannot have children, and a GPU in use may refuse a second process."""
    return not (multiprocessing.current_process().daemon or _holds_gpu())


def each_in_lone_worker[Item, Output](
    work: Callable[[Item], Output], items: Mapping[str, Item]
) -> Iterator[tuple[str, Output | Died]]:
    """Each item's name and result, in order. If the worker dies, a new one tries the item again.

    joblib does the work of a single worker in the calling process, so this uses loky directly.
    """
    idle = _idle_workers(os.getpid())
    worker, loaded = idle.pop() if idle else None, False

    def attempt(name: str) -> Output:
        nonlocal worker, loaded
        worker = worker or ProcessPoolExecutor(1, **worker_options())
        try:
            if not loaded:
                worker.submit(_load, work, dict(items), Path.cwd()).result()
                loaded = True
            return worker.submit(_run, name).result()
        except BrokenExecutor:
            worker.shutdown(kill_workers=True)
            worker, loaded = None, False
            raise

    def with_retry(name: str) -> Output | Died:
        try:
            return attempt(name)
        except BrokenExecutor:
            try:
                return attempt(name)
            except TerminatedWorkerError:
                return Died()

    try:
        for name in items:
            yield name, with_retry(name)
        if worker and _is_reusable(worker):
            idle.append(worker)
            worker = None
    finally:
        if worker:
            worker.shutdown(kill_workers=True)


@cache
def _idle_workers(process: int) -> list[ProcessPoolExecutor]:
    """A worker takes seconds to start, so it serves later stages and runs of the same process."""
    idle: list[ProcessPoolExecutor] = []

    def stop() -> None:
        for worker in idle:
            worker.shutdown(kill_workers=True)

    # A process that multiprocessing started would wait for them for ever when it exits. The
    # priority puts this before the closing of their queues.
    multiprocessing.util.Finalize(None, stop, exitpriority=20)
    return idle


def _is_reusable(worker: ProcessPoolExecutor) -> bool:
    """Whether the worker is still alive, and holds no GPU that the rest of the run may need."""
    try:
        return not worker.submit(_unload).result()
    except BrokenExecutor:
        return False


def _load[Item, Output](
    work: Callable[[Item], Output], items: Mapping[str, Item], folder: Path
) -> None:
    os.chdir(folder)
    _stage.update(work=work, items=items)


def _run(name: str) -> Any:
    return _stage["work"](_stage["items"][name])


def _unload() -> bool:
    _stage.clear()
    return _holds_gpu()


def _holds_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
