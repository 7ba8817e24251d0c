"""The `radnet` command."""

import os
import sys
import traceback
from collections.abc import Sequence

from radnet.console import console
from radnet.errors import RadnetError

COMMANDS = {
    "train": "Train, validate and explain a model on a cohort",
    "predict": "Predict for new patients with a trained model",
    "check": "List a cohort's problems before spending compute",
    "segment": "Write masks",
    "extract": "Write masks and features",
    "summarize": "Compare the jobs of a finished multirun",
    "genomics": "Find the genes and pathways that go with a score",
}
UNUSABLE_INPUT = 2
INTERRUPTED = 130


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
    from radnet.cli.jobs import run_jobs

    try:
        return run_jobs(command, overrides)
    except KeyboardInterrupt:
        console.print("Stopped. The same command resumes from the cache.")
        return INTERRUPTED
    except Exception as error:
        print_error(error)
        return UNUSABLE_INPUT


def print_error(error: Exception) -> None:
    if os.environ.get("RADNET_TRACEBACK"):
        traceback.print_exception(error)
    elif isinstance(error, RadnetError | OSError):
        console.print(f"error: {error}", style="red")
    else:
        console.print(
            f"error: unexpected {type(error).__name__}: {error}\n"
            "Run again with RADNET_TRACEBACK=1 to see where it arose.",
            style="red",
        )
