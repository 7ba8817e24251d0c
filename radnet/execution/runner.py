"""Running a stage over many cases, so that one bad case never stops the others."""

import os
import shutil
import sys
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import platformdirs
import SimpleITK as sitk

from radnet.errors import CaseError, InputError, NoLesionError
from radnet.execution.cache import Cache
from radnet.execution.cluster import open_cluster
from radnet.execution.console import console, progress
from radnet.execution.devices import describe, find_cards
from radnet.execution.processes import (
    Died,
    can_start_worker,
    each_in_lone_worker,
    each_in_workers,
    worker_options,
)

_SHOWN_FAILURES = 10
# A worker takes as long to start on a GPU as about so many cases take there.
_CASES_PER_GPU_WORKER = 64
_NO_MEMORY = "Use fewer workers, more memory, or a coarser data.spacing."
_DIED = (
    "its process died, as when memory runs out or a damaged file crashes a library. See that its "
    f"images open. {_NO_MEMORY}"
)


@dataclass(frozen=True, kw_only=True)
class StageResult:
    """What a stage reports about a case. A warning marks the case `review`."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


class CacheFolder:
    """The `cache` setting as a folder. A temporary one lasts as long as this object."""

    def __init__(self, setting: str | None) -> None:
        if setting in (None, "none"):
            self.path = Path(tempfile.mkdtemp(prefix="radnet-"))
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        elif setting == "auto":
            self.path = platformdirs.user_cache_path("radnet")
        else:
            self.path = Path(str(setting)).expanduser().absolute()


class Runner:
    """Records which cases failed, and the stages' notes and warnings about the others."""

    def __init__(
        self, folder: CacheFolder, workers: int, device: str, remote: bool = False
    ) -> None:
        self.folder, self.cache = folder, Cache(folder.path)
        self.workers, self.device = workers, device
        # Whether the workers are a cluster's.
        self.remote = remote
        self.silent = False
        # Why a case has no result. Among these, one with no lesion is not counted as a failure.
        self.failed: dict[str, str] = {}
        self.no_lesion: set[str] = set()
        self.notes: defaultdict[str, list[str]] = defaultdict(list)
        self.warnings: defaultdict[str, list[str]] = defaultdict(list)
        # Stage to how many of its cases were wholly in the cache, and how many it had.
        self.reused: dict[str, tuple[int, int]] = {}
        # Whether a crash must fail only its own case. A run of one case has no others to protect,
        # and a table's stages read no images, so neither waits for a worker to start.
        self._isolated = False
        self._announced = False

    def each[Item, Output](
        self,
        title: str,
        stage: Callable[[Item, Cache], Output],
        items: Mapping[str, Item],
        parallel: bool = True,
    ) -> dict[str, Output]:
        """The results of the cases that succeed, in the order of `items`.

        A stage that uses torch is not `parallel`, since it fills this machine's cores by itself.
        It still goes to a cluster, unless `device` names a GPU here. Here, many cases go to a few
        workers on each GPU, so that one's work on the CPU overlaps another's on the card.
        """
        self._isolated |= parallel and len(items) > 1
        items = {case_id: item for case_id, item in items.items() if case_id not in self.failed}
        if not items:
            return {}
        parallel = parallel or (self.remote and not self.device.startswith("cuda"))
        workers = min(self.workers, len(items))
        if not parallel:
            self.announce_device()
            workers = max(1, min(self.gpu_workers(), len(items) // _CASES_PER_GPU_WORKER))
        threads = 1 if self.remote and workers > 1 else _threads(workers)
        attempt = partial(_attempt, stage, self.cache.root, threads)
        results, reused = {}, 0
        with progress(title, len(items)) as advance:
            for case_id, found in self._outcomes(attempt, items, workers):
                if isinstance(found, Died):
                    self.fail(case_id, _DIED)
                elif isinstance(found, NoLesionError):
                    self.no_lesion.add(case_id)
                    self.failed[case_id] = str(found)
                elif isinstance(found, CaseError):
                    if self.remote:
                        _require_shared(found)
                    self.fail(case_id, str(found))
                else:
                    results[case_id] = result = found[0]
                    reused += not found[1]
                    if isinstance(result, StageResult):
                        self.notes[case_id] += result.notes
                        self.warnings[case_id] += result.warnings
                        _share_names(result)
                advance()
        self.reused[title] = reused, len(items)
        # The order in which workers finish must not show in any result.
        self.failed |= {k: self.failed.pop(k) for k in items if k in self.failed}
        return {case_id: results[case_id] for case_id in items if case_id in results}

    def announce_device(self) -> None:
        """Print the device, once, ahead of the first work that can use a GPU."""
        if not self._announced:
            self._announced = True
            console.print(describe(self.device))

    def gpu_workers(self) -> int:
        """How many workers this machine's GPUs have room for, or 0 with no GPU."""
        room = sum(card.processes for card in find_cards(self.device))
        # A cluster's workers are elsewhere.
        return min(room, 1 if self.remote else self.workers)

    def _outcomes[Item, Output](
        self, work: Callable[[Item], Output], items: Mapping[str, Item], workers: int
    ) -> Iterator[tuple[str, Output | Died]]:
        if workers > 1:
            return each_in_workers(work, items, workers)
        if self._isolated and can_start_worker():
            return each_in_lone_worker(work, items)
        return ((case_id, work(item)) for case_id, item in items.items())

    def auxiliary(self) -> "Runner":
        """A runner for extra work, in which a failure does not fail the case in this run."""
        runner = Runner(self.folder, self.workers, self.device, self.remote)
        runner.silent, runner._isolated, runner._announced = True, self._isolated, True
        return runner

    def review_failures(self, auxiliary: "Runner", finding: str) -> list[str]:
        """Mark the cases that failed in some extra work. Returns a warning if there are any."""
        for case_id, reason in auxiliary.failed.items():
            self.warnings[case_id].append(f"{finding}: {reason}")
        if not auxiliary.failed:
            return []
        case_id, reason = next(iter(auxiliary.failed.items()))
        return [
            f"In {len(auxiliary.failed)} of the cases {finding}. The first is {case_id}: {reason}"
        ]

    def fail(self, case_id: str, reason: str) -> None:
        if case_id in self.failed:
            return
        self.failed[case_id] = reason
        if len(self.failed) <= _SHOWN_FAILURES and not self.silent:
            console.print(f"case {case_id}: {reason}", style="red")

    @property
    def errors(self) -> dict[str, str]:
        """The reason of each case with the status `failed`."""
        return {k: reason for k, reason in self.failed.items() if k not in self.no_lesion}

    def statuses(self, ids: Iterable[str]) -> pd.DataFrame:
        """`status`, `message` (why it is not ok) and `notes` (what was done), by case id."""
        rows = {}
        for case_id in ids:
            warnings, notes = (
                "; ".join(dict.fromkeys(text.rstrip(".") for text in texts[case_id]))
                for texts in (self.warnings, self.notes)
            )
            status = "review" if warnings else "ok"
            if case_id in self.failed:
                status = "review" if case_id in self.no_lesion else "failed"
            rows[case_id] = status, self.failed.get(case_id, warnings), notes
        columns = ["status", "message", "notes"]
        return pd.DataFrame(rows.values(), list(rows), columns).rename_axis("case_id")

    @contextmanager
    def using(self, workers: int | str) -> Iterator["Runner"]:
        """`workers` is a count, "auto", or a Dask scheduler, which then serves all of joblib."""
        if isinstance(workers, str) and workers != "auto":
            self.remote = True
            with open_cluster(workers, self.cache.root) as self.workers:
                yield self
            return
        self.workers = workers if isinstance(workers, int) else joblib.cpu_count()
        # In a launcher's worker, joblib would otherwise use threads, and pass its limit on.
        threads = _threads(self.workers)
        with joblib.parallel_config("loky", inner_max_num_threads=threads, **worker_options()):
            yield self


def open_runner(
    cache: str | None, workers: int | str, device: str
) -> AbstractContextManager[Runner]:
    runner = Runner(CacheFolder(cache), 1, device)
    runner.cache.tidy()
    return runner.using(workers)


def _threads(workers: int) -> int:
    """Each worker's share of the cores, and no more than the user allows."""
    share, allowed = joblib.cpu_count() // workers, os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(share, int(allowed)) if allowed.isdecimal() else share)


def _attempt[Item, Output](
    stage: Callable[[Item, Cache], Output], root: Path, threads: int, item: Item
) -> tuple[Output, int] | CaseError:
    """The outcome, and how many cache entries were computed for it."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    cache = Cache(root)
    try:
        return stage(item, cache), cache.computed
    except CaseError as error:
        error.unopened = getattr(error.__cause__, "filename", None)
        return error
    except (InputError, OSError):
        # Bad settings or a full disk are not this case's fault.
        raise
    except MemoryError:
        return CaseError(f"memory ran out. {_NO_MEMORY}")
    except Exception as error:
        if isinstance(error, RuntimeError) and "ImageFileWriter" in str(error):
            raise OSError(f"an image could not be written: {error}") from error
        return CaseError(f"unexpected {type(error).__name__}: {error}")


def _require_shared(error: CaseError) -> None:
    if error.unopened and os.access(error.unopened, os.R_OK):
        raise InputError(
            f"The cluster's workers cannot open {error.unopened}, which this machine can. Put the "
            "images where every worker sees them under the same path."
        )


def _share_names(result: Any) -> None:
    """Keep one copy of each feature's name. A copy for each case is most of a run's memory."""
    for values in vars(result).values():
        if isinstance(values, dict) and all(type(name) is str for name in values):
            shared = {sys.intern(name): value for name, value in values.items()}
            values.clear()
            values.update(shared)
