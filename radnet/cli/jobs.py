"""Composing the settings with Hydra, and running one job or a sweep."""

import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from radnet.cli import UNUSABLE_INPUT, print_error
from radnet.cli.overrides import as_hydra_arguments
from radnet.console import console
from radnet.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package, and a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

OmegaConf.register_new_resolver(
    "scaled", lambda count, effort: max(1, round(count * effort)), replace=True
)
OmegaConf.register_new_resolver(
    "by_budget",
    lambda quick, default, paper, _root_: {"quick": quick, "default": default, "paper": paper}[
        _root_.budget.name
    ],
    replace=True,
)


def run_jobs(command: str, arguments: Sequence[str]) -> int:
    """Returns the worst exit status. A job that fails does not stop a sweep."""
    statuses: list[int] = []

    def task(config: DictConfig) -> None:
        statuses.append(_run_job(command, config))

    # Hydra reads sys.argv, and unless told otherwise ends the process on an error.
    with (
        mock.patch.object(sys, "argv", ["radnet", *as_hydra_arguments(arguments)]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            hydra.main(str(CONF), command, version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_plain(error)) from error
    return max(statuses, default=0)


def compose(command: str, overrides: Sequence[str]) -> dict[str, Any]:
    """The settings that a command line would give."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return resolve(hydra.compose(command, as_hydra_arguments(overrides)))


def _run_job(command: str, config: DictConfig) -> int:
    job = HydraConfig.get()
    try:
        settings = resolve(config)
        if job.mode == RunMode.MULTIRUN:
            settings["out"] = str(Path(settings["out"], str(job.job.num)))
            console.rule(f"Job {job.job.num}: {' '.join(job.overrides.task)}", align="left")
        return int(import_module(f"radnet.workflows.{command}").run(settings))
    except Exception as error:
        print_error(error)
        return UNUSABLE_INPUT


def resolve(config: DictConfig) -> dict[str, Any]:
    """The settings as plain values."""
    try:
        settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(_plain(error)) from error
    if "budget" in settings:
        # These reach the groups that use them by interpolation.
        del settings["budget"], settings["data"]["networks"]
        settings["data"].pop("segmenter", None)
        for key in ("target", "positive", "yardsticks"):
            del settings["data"][key]
    return dict(settings)


def _plain(error: Exception) -> str:
    """Hydra's message, without its search path or its advice to append a mistyped key."""
    message = str(error).split("Config search path")[0].strip()
    if unknown := re.match(r"Could not override '(.+?)'", message):
        return f"There is no setting {unknown[1]!r}. --help lists them."
    return message
