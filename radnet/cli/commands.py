"""From a command line to help, one job or a sweep."""

from argparse import ArgumentParser
from collections.abc import Sequence

from hydra import version
from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from radnet.cli import COMMANDS, UNUSABLE_INPUT, imported
from radnet.errors import InputError
from radnet.execution.console import console
from radnet.settings.commands import RunSettings
from radnet.settings.compose import config_loader, not_taken, parse_settings, plain_errors, resolve
from radnet.settings.overrides import as_hydra_arguments
from radnet.settings.unused import refuse_unused
from radnet.text import aligned

# Copies of every option of a group, which would bury the other settings.
_CATALOGUES = ("models", "selectors")
_FUNCTIONS = {
    "train": ("study.training", "train"),
    "predict": ("model.prediction", "predict"),
    "evaluate": ("model.evaluation", "evaluate"),
    "check": ("study.checking", "check"),
    "segment": ("study.extraction", "segment"),
    "extract": ("study.extraction", "extract"),
}


def run_command(command: str, arguments: Sequence[str]) -> int:
    """Run a command. hydra.main would compose twice, and choose a sweep's folder itself."""
    parser = _parser(command)
    given = parser.parse_args(as_hydra_arguments(arguments))
    version.setbase("1.3")
    overrides = given.overrides
    with plain_errors():
        loader = config_loader(command, given.config_dir)
        if given.cfg or given.info or given.hydra_help:
            hydra = Hydra(command, loader)
            if given.cfg:
                hydra.show_cfg(command, overrides, given.cfg, given.package, given.resolve)
            elif given.info:
                hydra.show_info(given.info, command, overrides)
            else:
                hydra.hydra_help(command, parser, given)
            return 0
        config = loader.load_configuration(command, overrides, RunMode.MULTIRUN)
        if given.help:
            print(_help(command, config, loader))
            return 0
        if config.out is None:
            raise InputError("out is null. Give a folder.")
        if given.multirun or config.hydra.mode == RunMode.MULTIRUN:
            return imported("radnet.cli.sweeps").run_sweep(command, config, loader)
        for override in OverridesParser.create(loader).parse_overrides(overrides):
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} has several values. Add -m for a sweep, or give a "
                    "list in brackets."
                )
    values = resolve(config, overrides)
    settings = parse_settings(command, values)
    refuse_unused(command, [values])
    return run_job(command, settings)


def _parser(command: str) -> ArgumentParser:
    """Those of Hydra's flags that apply here. Hydra 1.3 cannot build its own on Python 3.14."""
    parser = ArgumentParser(f"radnet {command}", add_help=False)
    add = parser.add_argument
    add("overrides", nargs="*", help="Settings, as key=value")
    add("--help", "-h", action="store_true", help="List the command's settings")
    add("--hydra-help", action="store_true", help="List these flags")
    add("--run", "-r", action="store_true", help="Run one job, which is the default")
    add("--multirun", "-m", action="store_true", help="Run a sweep")
    add("--config-dir", "-cd", help="A folder of more options for the groups")
    add("--cfg", "-c", choices=["job", "hydra", "all"], help="Print the settings, and stop")
    add("--package", "-p", help="With --cfg, the group to print")
    add("--resolve", action="store_true", help="With --cfg, fill in the interpolations")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add("--info", "-i", nargs="?", const="all", choices=topics, help="Describe the composition")
    return parser


def run_job(command: str, settings: RunSettings) -> int:
    """Returns the exit status."""
    if command in ("summarize", "genomics"):
        return imported(f"radnet.cli.{command}").run(settings)
    module, function = _FUNCTIONS[command]
    results = getattr(imported(f"radnet.{module}"), function)(settings)
    out = results.save(settings.out, settings.overwrite)
    console.print()
    for warning in results.all_warnings():
        console.print(f"! {warning}", style="yellow")
    lines = results.summary | {"Results": str(out / results.main_file)}
    console.print(aligned(lines))
    return UNUSABLE_INPUT if results.errors else int(bool(results.runner.errors))


def _help(command: str, config: DictConfig, loader: ConfigLoader) -> str:
    lines = [f"Usage: radnet {command} [-m] key=value ...", "", f"{COMMANDS[command]}.", ""]
    skipped = {"hydra", "_classes_", *not_taken(command)}
    groups = [
        f"  {group}: {', '.join(loader.get_group_options(group))}"
        for group in sorted(config.hydra.runtime.choices)
        if "@" not in group and group.partition("/")[0] not in skipped
    ]
    if groups:
        lines += ["Groups, chosen as group=option:", "", *groups, ""]
    keys = [str(key) for key in config if key not in skipped]
    shown = OmegaConf.masked_copy(config, [key for key in keys if key not in _CATALOGUES])
    lines += ["Settings, changed as key=value or group.key=value:", "", OmegaConf.to_yaml(shown)]
    if hidden := [key for key in keys if key in _CATALOGUES]:
        lines.append(f"--cfg job also prints: {', '.join(hidden)}.")
    return "\n".join(lines)
