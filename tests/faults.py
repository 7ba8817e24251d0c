"""Killing, starving and watching real processes."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from tests.support import LEAN

# Four patients of each grade.
TINY_DEMO = [
    *("data.demo.patients=8", "data.demo.seed=7", "features.ith=null", "deep=none"),
    *("model=logistic", "validation=cv", "validation.folds=2"),
]
_SPY = """
import os, re, signal, sys

def spy(event, arguments):
    if event == "os.mkdir" and re.search(r"\\.[0-9a-f]{{8}}\\.partial$", path := str(arguments[0])):
        if os.path.isdir(os.path.dirname(path)) and not os.path.exists(path):
            with open({log!r}, "a") as log:
                threads = os.environ.get("OMP_NUM_THREADS")
                log.write(f"{{os.getpid()}} {{threads}} {{path}}\\n")
        if re.search({fatal!r}, path):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(spy)
"""


def spied(folder, *arguments, fatal="^$"):
    """Run `radnet train` with a spy in all its processes, which kills any that starts to write a
    folder matching `fatal`. Returns the run, and each write's process, thread limit and folder."""
    (folder / "spy").mkdir(exist_ok=True)
    log = folder / "spy" / "log"
    log.touch()
    (folder / "spy" / "sitecustomize.py").write_text(_SPY.format(log=str(log), fatal=fatal))
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    path = os.pathsep.join([str(folder / "spy"), str(Path(__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-m", "radnet", "train", *LEAN, *arguments],
        cwd=folder,
        env=environment | {"PYTHONPATH": path, "LOKY_MAX_CPU_COUNT": "2"},
        capture_output=True,
        text=True,
    )
    return done, [line.split(" ", 2) for line in log.read_text().splitlines()]


def in_this_process():
    """Keep the work of `workers=1` where a test's patches and hooks can see it."""
    return mock.patch("radnet.execution.runner.can_start_worker", lambda: False)


def in_child(function, *arguments):
    """The exit code of a function of this module. Children fork from one that has the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["radnet.cli.commands", "radnet.study.training", __name__])
    child = context.Process(target=function, args=arguments)
    child.start()
    child.join()
    return child.exitcode


def die_at(events, pattern, count=1):
    """SIGKILL this process just before the `count`th such file operation."""
    seen = []

    def hook(event, arguments):
        if event in events and any(re.search(pattern, str(one)) for one in arguments[:2]):
            seen.append(event)
            if len(seen) == count:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def train(arguments, log, fatal=None, largest_file=None):
    import resource

    from radnet.cli import main

    with Path(log).open("w") as sys.stderr:
        if fatal:
            in_this_process().start()
            die_at({"os.rename"}, fatal)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        status = main(["train", *LEAN, *arguments])
    sys.stderr = sys.__stderr__
    sys.exit(status)


def write_results(out, text, names, overwrite=True, fatal="", fatal_step=None):
    from radnet.execution import outputs

    if fatal_step:
        die_at({"os.rename", "os.remove", "os.rmdir"}, fatal, fatal_step)
    with outputs.writing(out, overwrite, {}) as folder:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)


def recover(out, fatal_step):
    from radnet.execution import outputs

    die_at({"os.rename", "os.remove", "os.rmdir"}, "", fatal_step)
    outputs.check_out(out, True, writes_model=True)
