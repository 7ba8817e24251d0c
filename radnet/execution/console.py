"""Progress bars and messages, all on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

# Markup is off because messages quote users' text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_LOG_EVERY_SECONDS = 30
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    console=console,
    transient=True,
    disable=not console.is_terminal,
)


@contextmanager
def quiet() -> Iterator[None]:
    before, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = before


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar, and yield the function that advances it. Bars nest.

    The outermost bar leaves a line with its time. A log file gets a line every half minute.
    """
    outermost = not _bars.task_ids
    task = _bars.add_task(title, total=total)
    start = logged = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, logged
        done += 1
        _bars.advance(task)
        if not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            console.print(f"  {title}: {done}/{total}")

    if outermost and console.is_terminal:
        _bars.start()
    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if outermost and console.is_terminal:
            _bars.stop()
    if outermost:
        console.print(f"{title}: {done}/{total} in {time.monotonic() - start:.1f} s")
