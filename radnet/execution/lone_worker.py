"""Work that is done one item at a time, in a process whose death this one survives.

joblib does the work of a single worker in the calling process, so this uses its executor directly.
"""

import multiprocessing.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from functools import cache
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from radnet.execution.processes import Died, Item, Output, worker_options

# In the worker. The items arrive together, so that a network that they share is loaded once.
_stage: dict[str, Any] = {}


def can_start_worker() -> bool:
    """A daemon may have no children, and a GPU may admit only the process that is using it."""
    return not (multiprocessing.current_process().daemon or _holds_gpu())


def each_in_lone_worker(
    work: Callable[[Item], Output], items: Mapping[str, Item]
) -> Iterator[tuple[str, Output | Died]]:
    """Names and outcomes in order. An item whose worker dies gets one more try, in a new one."""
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

    def outcome(name: str) -> Output | Died:
        try:
            return attempt(name)
        except BrokenExecutor:
            try:
                return attempt(name)
            except TerminatedWorkerError:
                return Died()

    try:
        for name in items:
            yield name, outcome(name)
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
    """Not if it has died since its last item, or would keep a GPU from the rest of the run."""
    try:
        return not worker.submit(_unload).result()
    except BrokenExecutor:
        return False


def _load(work: Callable[[Item], Output], items: Mapping[str, Item], folder: Path) -> None:
    os.chdir(folder)
    _stage.update(work=work, items=items)


def _run(name: str) -> Any:
    return _stage["work"](_stage["items"][name])


def _unload() -> bool:
    _stage.clear()
    return _holds_gpu()


def _holds_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
