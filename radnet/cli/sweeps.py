"""Running a sweep's jobs through one of Hydra's launchers."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import joblib
from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from radnet.cli import UNUSABLE_INPUT, describe, print_error
from radnet.cli.commands import run_job
from radnet.cli.listed_files import listed_digests
from radnet.errors import InputError
from radnet.execution.console import console
from radnet.execution.lifetime import end_with
from radnet.execution.processes import worker_options
from radnet.execution.sweep import Job, Record, Sweep
from radnet.files import file_digest
from radnet.settings.compose import parse_settings, resolve
from radnet.settings.unused import refuse_unused

# These settings do not change a job's results.
_NOT_IN_IDENTITY = ("hydra", "out", "overwrite", "workers", "cache", "device")


def run_sweep(command: str, config: DictConfig, loader: ConfigLoader) -> int:
    """Returns the worst exit status. A job that fails or is killed does not stop the others."""
    if not isinstance(config.overwrite, bool):
        raise InputError(f"overwrite is {config.overwrite!r}. Give true or false.")
    out = Path(str(config.out)).expanduser()
    jobs, inputs = _jobs(command, config, loader)
    sweep = Sweep.begin(out, command, jobs, config.overwrite, inputs)
    # For submitit's logs.
    config.hydra.sweep.dir = str(out)
    context = HydraContext(loader, Callbacks(config))
    waiting = sweep.remaining()
    if kept := len(sweep.jobs) - len(waiting):
        console.print(f"Resuming: {kept} of {len(sweep.jobs)} jobs had finished, and are kept.")

    # A job that Slurm has taken goes on without this process. One on this machine ends with it.
    owner = os.getpid() if _launcher(config) == "submitit_local" else None

    def launch(numbers: list[int]) -> bool:
        """Launch some jobs. Returns False if one was killed and broke the launcher's pool."""
        task = partial(_run_one, sweep, numbers, _thread_limits(config, len(numbers)), owner)
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        try:
            with _outliving_jobs(config), _own_workers(config):
                ended = launcher.launch([sweep.jobs[n].overrides for n in numbers], 0)
        except BrokenExecutor:
            return False
        for job in filter(None, ended):
            # Raises what kept a job from writing its record, such as a full disk.
            _ = job.return_value
        return True

    while waiting and not launch(waiting):
        # The pool does not say which job killed it, so each job that was running is tried alone.
        states = {number: sweep.record(number).state for number in waiting}
        suspects = [n for n in waiting if states[n] == "unfinished"] or waiting[:1]
        for number in suspects:
            launch([number])
        waiting = [n for n in waiting if states[n] != "finished" and n not in suspects]
    return _conclude(sweep)


def _jobs(command: str, config: DictConfig, loader: ConfigLoader) -> tuple[list[Job], list[Path]]:
    """The jobs, and the paths that they name. Composing them all finds a mistyped option early."""
    if config.hydra.runtime.choices["hydra/sweeper"] != "basic":
        raise InputError("A sweep is a grid. To tune a classifier, use search=bayesian.")
    words = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    parser = OverridesParser.create(config_loader=loader)
    parsed = parser.parse_overrides([*words, *config.hydra.overrides.task])
    (grid,) = BasicSweeper.split_arguments(parsed, None)
    digest, jobs, inputs, resolved = cache(file_digest), [], [], []
    for overrides in grid:
        composed = loader.load_sweep_config(config, overrides)
        if composed.hydra.sweeper.params != config.hydra.sweeper.params:
            raise InputError("An ablation is a sweep of its own. Run one at a time.")
        settings: Any = OmegaConf.to_container(composed)
        settings = {key: value for key, value in settings.items() if key not in _NOT_IN_IDENTITY}
        inputs += (paths := list(_paths(settings)))
        digests = [digest(path) for path in paths if path.is_file()]
        # A job with a wrong value says so when its turn comes, and fails alone.
        with suppress(InputError):
            values = resolve(composed, overrides)
            parsed_settings = parse_settings(command, values)
            resolved.append(values)
            digests += listed_digests(parsed_settings, digest)
        identity = repr([settings, *digests])
        factors = {
            override.get_key_element().lstrip("+"): _as_typed(override.value())
            for place, override in enumerate(parser.parse_overrides(overrides))
            if any(other[place] != overrides[place] for other in grid)
        }
        jobs.append(Job(overrides, factors, hashlib.sha256(identity.encode()).hexdigest()))
    refuse_unused(command, resolved)
    return jobs, inputs


def _paths(value: Any) -> Iterator[Path]:
    """The files and folders that settings name."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif isinstance(value, str) and value:
        # Most text is no path, and some cannot be one.
        with suppress(OSError, RuntimeError):
            if (path := Path(value).expanduser()).exists():
                yield path


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _run_one(
    sweep: Sweep,
    numbers: Sequence[int],
    limits: Mapping[str, str],
    owner: int | None,
    config: DictConfig,
) -> None:
    """Run one job in the launcher's process, and record its state in the sweep's folder."""
    if owner:
        end_with(owner)
    number = numbers[HydraConfig.get().job.num]
    with sweep.lock(number), _environment(limits):
        if (before := sweep.record(number).state) == "finished":
            return
        sweep.note(number, Record("unfinished"))
        console.rule(f"Job {number}: {sweep.jobs[number].label}", align="left")
        try:
            settings = resolve(config, sweep.jobs[number].overrides)
            settings["out"] = str(sweep.out(number))
            # It may have been killed between writing its results and saying so.
            settings["overwrite"] |= before == "unfinished"
            record = Record(
                "finished", run_job(sweep.command, parse_settings(sweep.command, settings))
            )
        except Exception as error:
            print_error(error)
            record = Record("failed", UNUSABLE_INPUT, describe(error))
        sweep.note(number, record)


def _thread_limits(config: DictConfig, jobs: int) -> dict[str, str]:
    """Jobs that run side by side on this machine each get their share of its cores."""
    launcher = _launcher(config)
    if launcher == "joblib":
        jobs = min(jobs, joblib.effective_n_jobs(config.hydra.launcher.n_jobs))
    elif launcher != "submitit_local":
        return {}
    share = str(max(1, joblib.cpu_count() // jobs))
    threads = joblib.ParallelBackendBase.MAX_NUM_THREADS_VARS
    return {name: os.environ.get(name, share) for name in threads} | {"LOKY_MAX_CPU_COUNT": share}


@contextmanager
def _outliving_jobs(config: DictConfig) -> Iterator[None]:
    """Keep the submitit launcher waiting for the other jobs after one is killed."""
    if not _launcher(config).startswith("submitit"):
        yield
        return
    import submitit

    def wait(job: Any) -> list[None]:
        job.wait()
        return [None]

    with _replaced(submitit.Job, "results", wait):
        yield


def _own_workers(config: DictConfig) -> AbstractContextManager[object]:
    """Start the joblib launcher's workers as radnet's own, for which it has no setting."""
    if _launcher(config) != "joblib":
        return nullcontext()
    from hydra_plugins.hydra_joblib_launcher import _core

    return _replaced(_core, "Parallel", partial(joblib.Parallel, **worker_options()))


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _environment(added: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(added)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _launcher(config: DictConfig) -> str:
    return config.hydra.runtime.choices["hydra/launcher"]


def _conclude(sweep: Sweep) -> int:
    records = sweep.records()
    finished = sum(record.state == "finished" for record in records)
    console.rule(f"{finished} of {len(records)} jobs finished", align="left")
    for number, record in enumerate(records):
        if record.state != "finished":
            console.print(f"job {number} ({sweep.jobs[number].label}): {record.why}", style="red")
    if sweep.command == "train" and finished:
        console.print(f"To compare them: radnet summarize {shlex.quote(f'sweep={sweep.folder}')}")
    return max(UNUSABLE_INPUT if record.status is None else record.status for record in records)
