"""A Dask cluster as joblib's backend."""

import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import chdir, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import SequentialBackend

from radnet.errors import InputError, MissingExtraError
from radnet.execution.console import console

_CONNECT_SECONDS = 20
_REMINDER_SECONDS = 60


@contextmanager
def open_cluster(scheduler: str, cache: Path) -> Iterator[int]:
    """Send joblib's work to the cluster at an address or in a scheduler file. Yields its size."""
    with _connect(scheduler) as client:
        cache.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.NamedTemporaryFile(dir=cache, prefix=".visible-") as marker,
            _reporting_waits(client),
        ):
            backend = _DaskBackend(client, Path(marker.name))
            with joblib.parallel_config(backend=backend):
                yield backend.effective_n_jobs(-1)


def _connect(scheduler: str) -> Any:
    if "://" in scheduler:
        where = {"address": scheduler}
    elif (file := Path(scheduler).expanduser()).is_file():
        where = {"scheduler_file": str(file)}
    else:
        raise InputError(
            f"workers is {scheduler!r}. Give a number, auto, a Dask scheduler's address such as "
            "tcp://host:8786, or an existing scheduler file."
        )
    try:
        from distributed import Client
    except ImportError as error:
        raise MissingExtraError(f"workers={scheduler}", "cluster") from error
    try:
        return Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at workers={scheduler} ({error}). Start one with "
            "`dask scheduler`, or check the address."
        ) from error


@contextmanager
def _reporting_waits(client: Any) -> Iterator[None]:
    """Print a reminder while there are no workers. A batch system may be slow to start them."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_REMINDER_SECONDS):
            try:
                if not client.nthreads():
                    console.print("The cluster has no workers. Waiting for one.")
            except (OSError, CancelledError) as error:
                if not done.is_set():
                    console.print(f"The Dask scheduler does not answer: {error}")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


class _DaskBackend(joblib.ParallelBackendBase):
    """joblib's own Dask backend scatters arguments to one worker, and loses them with it."""

    supports_retrieve_callback = True

    def __init__(self, client: Any, marker: Path) -> None:
        super().__init__()
        self.client, self.futures = client, set[Any]()
        self.expected = marker, Path.cwd(), metadata.version("radnet")
        client.wait_for_workers(1)

    def effective_n_jobs(self, n_jobs: int) -> int:
        """At least 2 unless 1 is asked for, since joblib runs a single job in this process."""
        return 1 if n_jobs == 1 else max(2, len(self.client.nthreads()))

    def get_nested_backend(self) -> tuple[SequentialBackend, None]:
        return SequentialBackend(nesting_level=1), None

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self.client.submit(_on_worker, func, *self.expected, pure=False)
        self.futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        self.futures.discard(future)
        try:
            return future.result()
        except KilledWorker as error:
            raise TerminatedWorkerError("A task killed each worker that tried it.") from error
        except CancelledError as error:
            raise InputError(
                "The Dask scheduler was lost. Start it again, and the same command resumes."
            ) from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        futures, self.futures = list(self.futures), set()
        if self.client.status == "running":
            self.client.cancel(futures)


def _on_worker(work: Callable[[], Any], marker: Path, folder: Path, version: str) -> Any:
    """Check the worker, then run the task. Workers may join at any time, so every task checks."""
    from distributed import get_worker

    worker = f"The Dask worker on {socket.gethostname()}"
    if get_worker().state.nthreads > 1:
        # Reading images and fitting models both change settings of the whole process.
        raise InputError(f"{worker} has several threads. Start workers with --nthreads 1.")
    if (theirs := metadata.version("radnet")) != version:
        raise InputError(f"{worker} has radnet {theirs}, not {version}. Install the same one.")
    if not marker.exists():
        raise InputError(
            f"{worker} cannot see the cache, {marker.parent}. Set cache= to a folder that every "
            "worker sees under the same path."
        )
    try:
        with chdir(folder if folder.is_dir() else Path.cwd()):
            return work()
    except FileNotFoundError as error:
        raise InputError(
            f"{worker} cannot see {error.filename}. Workers must see `out`, the images and any "
            "model under the same paths as the machine that runs radnet."
        ) from error
