"""From a command line to help, one job or a sweep."""

import os
import sys
from collections.abc import Sequence
from unittest import mock

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from radnet.cli import COMMANDS
from radnet.cli.jobs import CONF, plain_errors, resolve, run_job, validated
from radnet.errors import InputError
from radnet.settings.overrides import as_hydra_arguments
from radnet.settings.unused import refuse_unused

# Copies of every option of a group, which would bury the other settings.
_CATALOGUES = ("models", "selectors")


def run_command(command: str, arguments: Sequence[str]) -> int:
    """hydra.main would compose everything twice, and gives no say over a sweep's folder."""
    words = as_hydra_arguments(arguments)
    parser = get_args_parser()
    parser.prog = f"radnet {command}"
    given = parser.parse_args(words)
    if given.config_name or given.config_path or given.experimental_rerun:
        raise InputError("A command has its own configuration. --config-dir adds options to it.")
    with plain_errors():
        if given.cfg or given.info or given.hydra_help or given.shell_completion:
            return _let_hydra_show(command, words)
        overrides = given.overrides
        if given.config_dir:
            overrides += as_hydra_arguments([f"hydra.searchpath=[file://{given.config_dir}]"])
        with hydra.initialize_config_dir(str(CONF), command, version_base="1.3"):
            loader = GlobalHydra.instance().config_loader()
            config = loader.load_configuration(command, overrides, RunMode.MULTIRUN)
            if given.help:
                print(_help(command, config, loader))
                return 0
            if given.multirun or config.hydra.mode == RunMode.MULTIRUN:
                from radnet.cli.sweeps import run_sweep

                return run_sweep(command, config, loader)
        for override in OverridesParser.create(loader).parse_overrides(overrides):
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} has several values. Add -m for a sweep, or give a "
                    "list in brackets."
                )
    with open_dict(config):
        del config["hydra"]
    settings = validated(command, resolve(config, overrides))
    refuse_unused(command, [settings])
    return run_job(command, settings)


def _help(command: str, config: DictConfig, loader: ConfigLoader) -> str:
    lines = [f"Usage: radnet {command} [-m] key=value ...", "", f"{COMMANDS[command]}.", ""]
    groups = [
        f"  {group}: {', '.join(loader.get_group_options(group))}"
        for group in sorted(config.hydra.runtime.choices)
        if "@" not in group and not group.startswith("hydra/")
    ]
    if groups:
        lines += ["Groups, chosen as group=option:", "", *groups, ""]
    shown = [str(key) for key in config if key not in ("hydra", *_CATALOGUES)]
    settings = OmegaConf.to_yaml(OmegaConf.masked_copy(config, shown))
    lines += ["Settings, changed as key=value or group.key=value:", "", settings]
    if hidden := [key for key in _CATALOGUES if key in config]:
        lines.append(f"--cfg job also prints: {', '.join(hidden)}.")
    return "\n".join(lines)


def _let_hydra_show(command: str, words: Sequence[str]) -> int:
    # Hydra reads sys.argv, and unless told otherwise ends the process on an error.
    with (
        mock.patch.object(sys, "argv", ["radnet", *words]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        hydra.main(str(CONF), command, version_base="1.3")(lambda config: None)()
    return 0
