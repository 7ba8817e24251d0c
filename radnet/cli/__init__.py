"""The `radnet` command."""

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from radnet.errors import RadnetError
from radnet.execution.console import console

COMMANDS = {
    "train": "Train, validate and explain a model on a cohort",
    "predict": "Predict for new patients with a trained model",
    "evaluate": "Validate a trained model on a cohort with known outcomes",
    "check": "List a cohort's problems before spending compute",
    "segment": "Write masks",
    "extract": "Write masks and features",
    "summarize": "Compare the jobs of a finished multirun",
    "genomics": "Find the genes and pathways that go with a score",
}
UNUSABLE_INPUT = 2
INTERRUPTED = 130
_EXPECTED = (RadnetError, OSError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 if every case succeeded, 1 if some failed, 2 if the input is unusable."""
    command, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command not in COMMANDS:
        lines = [f"  {name:9} {purpose}" for name, purpose in COMMANDS.items()]
        usage = "\n".join(["Usage: radnet COMMAND [-m] key=value ...", "", *lines, ""])
        if command in ("-h", "--help"):
            print(f"{usage}\n`radnet COMMAND --help` lists a command's settings.")
            return 0
        console.print(f"{usage}\nerror: {command!r} is not a command.")
        return UNUSABLE_INPUT
    try:
        return imported("radnet.cli.commands").run_command(command, overrides)
    except KeyboardInterrupt:
        console.print("Stopped. The same command resumes from the cache.")
        return INTERRUPTED
    except Exception as error:
        print_error(error)
        return UNUSABLE_INPUT


def imported(name: str) -> ModuleType:
    """Import a module with the garbage collector off: what importing makes is never garbage."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def print_error(error: Exception) -> None:
    if os.environ.get("RADNET_TRACEBACK"):
        traceback.print_exception(error)
        return
    console.print(f"error: {describe(error)}", style="red")
    if not isinstance(error, _EXPECTED):
        console.print("Run again with RADNET_TRACEBACK=1 to see where it arose.", style="red")


def describe(error: Exception) -> str:
    unexpected = f"unexpected {type(error).__name__}: " * (not isinstance(error, _EXPECTED))
    return f"{unexpected}{error}"
