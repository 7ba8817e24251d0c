"""Composing a command's settings with Hydra, from its class's defaults and the files in conf/."""

import copy
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from radnet.errors import InputError, MissingExtraError
from radnet.registry import parse
from radnet.settings.commands import TASKS, CohortSettings, RunSettings, TrainSettings, task_of
from radnet.settings.data import NetworkSettings
from radnet.settings.fields import default_options, default_values
from radnet.settings.overrides import as_hydra_arguments, typed_settings

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package, and a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# radnet fills `out` itself.
_HYDRA = {"run": {"dir": "."}, "sweep": {"dir": ".", "subdir": ""}, "output_subdir": None}


def _scaled(count: float, effort: float) -> int:
    return max(1, round(count * effort))


OmegaConf.register_new_resolver("scaled", _scaled, replace=True)
OmegaConf.register_new_resolver(
    "by_budget",
    lambda quick, default, paper, _root_: {"quick": quick, "default": default, "paper": paper}[
        _root_.budget.name
    ],
    replace=True,
)
OmegaConf.register_new_resolver(
    "by_task",
    lambda *values, _root_: values[TASKS.index(task_of(_root_.task, _root_.event))],
    replace=True,
)
OmegaConf.register_new_resolver(
    "if_z_scored",
    lambda scored, raw, _root_: (
        scored if _root_.data.normalise and not _root_.features.params else raw
    ),
    replace=True,
)


def settings_class(command: str) -> type[RunSettings]:
    name = "Extract" if command == "segment" else command.capitalize()
    # Those of genomics import its libraries.
    module = "genomics" if command == "genomics" else "commands"
    return pkgutil.resolve_name(f"radnet.settings.{module}:{name}Settings")


def not_taken(command: str) -> set[str]:
    """Training's settings that a command lacks. It composes them, as an experiment sets them."""
    if not issubclass(kind := settings_class(command), CohortSettings):
        return set()
    return {one.name for one in fields(TrainSettings)} - {one.name for one in fields(kind)}


def config_loader(command: str, config_dir: str | Path | None = None) -> ConfigLoader:
    """A loader whose primary config has the command's name. A user's own Hydra is left alone."""
    folders, search_path = [CONF], create_config_search_path(str(CONF))
    if config_dir is not None:
        folders.append(Path(config_dir).expanduser().absolute())
        if not folders[-1].is_dir():
            raise InputError(f"The config folder {config_dir} does not exist.")
        search_path.prepend("user", f"file://{folders[-1]}", SearchPathQuery("schema"))
    setup_globals()
    ConfigStore.instance().store(command, _primary_config(command, folders))
    return ConfigLoaderImpl(search_path)


def _primary_config(command: str, folders: Sequence[Path]) -> dict[str, Any]:
    kind = settings_class(command)
    options, values = default_options(kind), default_values(kind)
    last: list[dict[str, str | None]] = []
    if issubclass(kind, CohortSettings):
        options, values = default_options(TrainSettings), values | default_values(TrainSettings)
        # A preset may override the other groups, and an experiment the preset too.
        last = [{"data": options.pop("data")}, {"experiment": None}, {"ablation": None}]
        models = _files(folders, "model").items()
        values["models"] = {k: one for k, one in models if "name" in one and "defaults" not in one}
        selectors = _files(folders, "select").items()
        values["selectors"] = {name: one[name] for name, one in selectors if name in one}
    quiet = [{f"override hydra/{kind}_logging": "none"} for kind in ("job", "hydra")]
    defaults = ["_self_", *({group: name} for group, name in options.items()), *last, *quiet]
    # A saved model finds a user's class only once that has been imported.
    classes = _take_classes(_files(folders[1:], "**"))
    return {"defaults": defaults, **values, "_classes_": classes, "hydra": _HYDRA}


def _files(folders: Sequence[Path], pattern: str) -> dict[str, Any]:
    """The options of some groups, by name. As in Hydra, the first folder that has one wins."""
    found = {}
    for folder in reversed(folders):
        for path in sorted(folder.glob(f"{pattern}/*.yaml")):
            name = str(path) if pattern == "**" else path.stem
            try:
                found[name] = yaml.load(path.read_bytes(), get_yaml_loader()) or {}
            except yaml.YAMLError as error:
                raise InputError(f"{path} cannot be read: {error}") from error
    return found


def _take_classes(values: Any) -> list[str]:
    """Remove each `_target_`, by which a config file names its class, and return them."""
    if not isinstance(values, dict):
        return []
    own = [values.pop("_target_")] if "_target_" in values else []
    return own + [name for inner in values.values() for name in _take_classes(inner)]


def compose(
    command: str, arguments: Sequence[str], config_dir: str | Path | None = None
) -> dict[str, Any]:
    """The settings that a command line would give, as plain values."""
    overrides = as_hydra_arguments(arguments)
    with plain_errors():
        loader = config_loader(command, config_dir)
        return resolve(loader.load_configuration(command, overrides, RunMode.RUN), overrides)


def resolve(config: DictConfig, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The settings as plain values, with the overrides that gave them under `typed`."""
    typed = typed_settings(overrides)
    with open_dict(config):
        config.pop("hydra", None)
    with plain_errors():
        # Refused here, since within an interpolation its message would be buried.
        task_of(config.get("task"), config.get("event") if "task" in config else None)
        _fix_given_values(config, typed)
        settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    for name in (*settings.pop("_classes_"), *_take_classes(settings)):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"The class {name} cannot be imported: {error}. Install its package, or put its "
                "folder on PYTHONPATH."
            ) from error
    if "segmenter" in settings:
        settings["segmenter"] = _segmenter(config, settings["segmenter"])
        if settings["segmenter"]["name"] == "monai":
            _add_preset(settings["segmenter"], settings, typed)
    return dict(settings, typed=typed)


def parse_settings(
    command: str, values: Mapping[str, Any], objects: Mapping[str, Any] | None = None
) -> Any:
    """The command's typed settings. `objects` are those that no config holds, by dotted key."""
    skipped = not_taken(command)
    record = {key: value for key, value in values.items() if key not in skipped}
    own = copy.deepcopy(record)
    for key, value in (objects or {}).items():
        *path, name = key.split(".")
        reduce(dict.__getitem__, path, own)[name] = value
    return replace(parse(settings_class(command), own), record=record)


def _fix_given_values(config: DictConfig, typed: Mapping[str, str]) -> None:
    """Take each value that the user gave out of the search space."""
    for key in typed:
        step, _, name = key.rpartition(".")
        space = OmegaConf.select(config, f"{step}.space") if step else None
        if not isinstance(space, DictConfig) or name not in space:
            continue
        if typed.get(f"{step}.space.{name}", "null") != "null":
            raise InputError(f"{key} and {step}.space.{name} are both given. Keep one.")
        space[name] = None


def _segmenter(config: DictConfig, settings: dict[str, Any]) -> dict[str, Any]:
    """Resolve segmenter=auto to the preset's segmenter, refusing settings that it lacks."""
    if settings["name"] != "auto":
        return settings
    name = config.data.segmenter
    # Beside a checkpoint, an untrained monai stands for that model's own segmenter.
    if name == "monai" or settings["path"] or settings["start"] or config.get("checkpoint"):
        return settings | {"name": "monai"}
    given: Any = OmegaConf.to_container(config.segmenter)
    defaults: Any = OmegaConf.to_container(OmegaConf.load(CONF / "segmenter" / "monai.yaml"))
    if changed := [key for key in given if key != "name" and given[key] != defaults.get(key)]:
        raise InputError(
            f"segmenter.{changed[0]} is a setting of segmenter=monai, and this data has "
            f"segmenter={name} by default. Add segmenter=monai to train your own."
        )
    return {"name": name}


def _add_preset(
    segmenter: dict[str, Any], settings: Mapping[str, Any], typed: Mapping[str, str]
) -> None:
    """The preset's part in the segmenter's plan. What the user gave there holds for any network."""
    networks = parse(NetworkSettings, settings["data"]["networks"], "data.networks.")
    effort = parse(float, settings["budget"]["effort"], "budget.effort")
    segmenter["preset"] = preset = {
        "spacing": networks.segmenter_spacing,
        "patch": networks.segmenter_patch,
        "steps": _scaled(networks.segmenter_steps, effort),
        "full_size_steps": _scaled(networks.full_size_steps, effort),
    }
    for key in ("spacing", "patch", "steps"):
        if f"data.networks.segmenter_{key}" in typed and segmenter[key] == "auto":
            segmenter[key] = preset[key]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Hydra's message, without its search path or its advice to append a mistyped key."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).split("Config search path")[0].strip()
        if unknown := re.match(r"Could not override '(.+?)'", message):
            message = f"There is no setting {unknown[1]!r}. --help lists them."
        elif launcher := re.search(
            r"find 'hydra/launcher/(joblib|submitit_(local|slurm))'", message
        ):
            raise MissingExtraError(f"hydra/launcher={launcher[1]}", "cluster") from error
        elif option := re.search(
            r"Could not find '(.+)/(.+?)'\s+Available.*?:\n((?s:.*))", message
        ):
            options = ", ".join(option[3].split())
            message = f"There is no {option[1]}={option[2]}. The options are {options}."
        raise InputError(message) from error
