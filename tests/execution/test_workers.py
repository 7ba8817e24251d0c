"""A crash fails one case, and no worker outlives its run."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import psutil
import pytest
from sklearn.exceptions import ConvergenceWarning

from radnet.estimators.learners import base
from radnet.execution.runner import open_runner
from tests.faults import TINY_DEMO, spied
from tests.support import LEAN, classifier, planted, read, write_table

NUMBERS = {f"P{number}": number for number in range(6)}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def segfault():
    ctypes.string_at(0)


@pytest.mark.parametrize(
    ("workers", "parallel", "crash"), [(1, True, segfault), (2, True, kill), (2, False, kill)]
)
def test_a_case_that_ends_its_process_fails_alone(tmp_path, workers, parallel, crash):
    def square(number, cache):
        return crash() if number == 3 else cache.value("squares", f"k{number}", lambda: number**2)

    with open_runner(str(tmp_path), workers, "cpu") as runner:
        assert runner.each("Copying", lambda number, _: number, NUMBERS) == NUMBERS
        found = runner.each("Squaring", square, NUMBERS, parallel)
    assert list(found.items()) == [(f"P{n}", n**2) for n in (0, 1, 2, 4, 5)]
    assert list(runner.failed) == ["P3"] and "its process died" in runner.failed["P3"]


def test_only_a_run_of_several_cases_waits_for_a_worker_and_later_runs_share_it(tmp_path):
    def processes(*stages):
        with open_runner(str(tmp_path), 1, "cpu") as runner:
            found = [runner.each("Asking", lambda *_: os.getpid(), items) for items in stages]
        return {process for stage in found for process in stage.values()}

    assert processes({"P1": 1}) == {os.getpid()}
    (worker,) = processes(NUMBERS, {"P1": 1})
    assert worker != os.getpid() and processes(NUMBERS) == {worker}
    # One that died while idle is no case's fault.
    os.kill(worker, signal.SIGKILL)
    assert len(processes(NUMBERS) - {worker}) == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_follow_a_change_of_folder(tmp_path, monkeypatch, workers):
    for name in "ab":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        with open_runner("none", workers, "cpu") as runner:
            found = runner.each("Asking", lambda *_: Path.cwd().name, NUMBERS)
        assert set(found.values()) == {name}


def test_a_worker_that_grows_is_not_restarted():
    def grow(number, _):
        if number == 1:
            sys.ballast = b"x" * 400_000_000
        time.sleep(0.4)
        return os.getpid()

    def shrink(*_):
        sys.ballast = None
        time.sleep(0.1)

    with open_runner("none", 2, "cpu") as runner, warnings.catch_warnings(record=True) as said:
        # loky compares a worker's memory with what it was after the first task.
        first = runner.each("Starting", grow, dict.fromkeys("abcd", 0))
        later = runner.each("Growing", grow, dict(zip("abcdefgh", [1, *[0] * 7], strict=True)))
        runner.each("Shrinking", shrink, NUMBERS)
    assert len({*first.values(), *later.values()}) <= 2 and not said


def test_the_command_writes_the_other_cases_when_one_crashes(tmp_path):
    study = [*TINY_DEMO, "segmenter=manual", "cache=cache"]
    done, writes = spied(tmp_path, *study, "out=whole")
    assert done.returncode == 0, done.stderr
    key = next(Path(path).name.split(".")[1] for *_, path in writes if "/prepared_scans/" in path)
    (tmp_path / "cache" / "prepared_scans" / key[:2] / key / "index.json").unlink()
    done, _ = spied(tmp_path, *study, "out=out", fatal=key)
    assert done.returncode == 1, done.stderr
    assert (read(tmp_path / "out", "cases")["status"] == "failed").sum() == 1
    assert len(read(tmp_path / "out", "features")) == 7


BUSY = """
import time
from pathlib import Path
from radnet.execution.runner import open_runner

def stage(*_):
    Path("busy").touch()
    time.sleep(600)

with open_runner("cache", {}, "cpu") as runner:
    runner.each("Sleeping", stage, dict(a=1, b=2))
"""
TABLE = ["-m", "radnet", "train", *LEAN, "data=table", "data.table=t.csv", "target=outcome"]
SLOW = [*TABLE, "model=forest", "model.n_estimators=100000", "cache=cache", "out=out"]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("arguments", "sign"),
    [
        (["-c", BUSY.format(1)], "busy"),
        (["-c", BUSY.format(2)], "busy"),
        (
            [*SLOW, "-m", "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=3"],
            "**/0.json",
        ),
        ([*SLOW, "-m", "hydra/launcher=submitit_local"], "**/0.json"),
    ],
    ids=["one worker", "two workers", "joblib sweep", "submitit sweep"],
)
def test_no_worker_outlives_a_killed_run(tmp_path, arguments, sign):
    if "-m" in arguments:
        pytest.importorskip("hydra_plugins")
    write_table(tmp_path / "t.csv", *planted(40, 3))
    with psutil.Popen([sys.executable, *arguments], cwd=tmp_path) as run:
        while not any(tmp_path.glob(sign)):
            assert run.poll() is None
            time.sleep(0.1)
        time.sleep(1)
        workers = run.children(recursive=True)
        run.kill()
    deadline = time.monotonic() + 30
    while (left := list(filter(is_alive, workers))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for worker in left:
        worker.kill()
    assert workers and not left
    assert all("unfinished" in job.read_text() for job in tmp_path.glob("out/jobs/*.json"))


def test_a_script_needs_no_main_guard_and_its_own_processes_can_exit(tmp_path):
    script = (
        "import multiprocessing\n"
        "from radnet.execution.runner import open_runner\n"
        "def run():\n"
        "    with open_runner('none', 1, 'cpu') as runner:\n"
        "        print(runner.each('Doubling', lambda n, _: 2 * n, dict(a=1, b=2)), flush=True)\n"
        "run()\n"
        "for daemon in (False, True):\n"
        "    child = multiprocessing.get_context('fork').Process(target=run, daemon=daemon)\n"
        "    child.start()\n"
        "    child.join()\n"
    )
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], timeout=120)
    assert printed.decode().splitlines() == ["{'a': 2, 'b': 4}"] * 3


def test_a_fit_that_does_not_converge_says_so():
    base._warn_unconverged.cache_clear()
    with pytest.warns(ConvergenceWarning, match="model=logistic reached max_iter"):
        classifier("model=logistic", "model.max_iter=1").fit(*planted())


def test_a_broken_library_is_not_taken_for_a_missing_extra(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise ImportError('libgomp.so.1 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(ImportError, match="libgomp"):
        classifier("model=lightgbm").fit(*planted())
