"""Ending a worker process when the run that started it is killed."""

import os
import threading
import time
from contextlib import suppress
from functools import cache

import psutil

_POLL_SECONDS = 0.5


@cache
def end_with(run: int) -> None:
    """End this process, and those that it started, once the process with the id `run` is gone."""
    threading.Thread(target=_watch, args=(run,), daemon=True).start()


def _watch(run: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(run)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)
