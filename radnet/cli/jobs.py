"""Composing the settings with Hydra, and running a job."""

import gc
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from radnet.errors import InputError, MissingExtraError
from radnet.settings.overrides import as_hydra_arguments, typed_settings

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
OmegaConf.register_new_resolver(
    "if_z_scored",
    lambda scored, raw, _root_: (
        scored if _root_.data.normalise and not _root_.features.params else raw
    ),
    replace=True,
)


def compose(command: str, overrides: Sequence[str]) -> dict[str, Any]:
    """The settings that a command line would give."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        words = as_hydra_arguments(overrides)
        return resolve(hydra.compose(command, words), words)


def validated(command: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Refuses a wrong value before the command's heavy libraries are imported."""
    typed = _imported("radnet.settings.commands")
    if command in typed.KINDS:
        typed.parse(typed.KINDS[command], settings)
    return settings


def run_job(command: str, settings: dict[str, Any]) -> int:
    return int(
        _imported(
            "radnet.model.prediction" if command == "predict" else f"radnet.study.{command}"
        ).run(settings)
    )


def _imported(name: str) -> ModuleType:
    """Importing makes a million objects that live to the end. Collecting among them is wasted."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def resolve(config: DictConfig, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The settings as plain values, with the overrides that gave them under `typed`."""
    typed = typed_settings(overrides)
    with plain_errors():
        _fix_given_values(config, typed)
        settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    if "budget" in settings:
        # These reach the groups that use them by interpolation.
        del settings["budget"], settings["data"]["networks"]
        settings["segmenter"] = _segmenter(config, settings["segmenter"])
        for key in ("target", "positive", "reference_predictors", "segmenter"):
            del settings["data"][key]
    return dict(settings, typed=typed)


def _fix_given_values(config: DictConfig, typed: Mapping[str, str]) -> None:
    """A search leaves alone a value that the user gave."""
    for key in typed:
        step, _, name = key.rpartition(".")
        space = OmegaConf.select(config, f"{step}.space") if step else None
        if not isinstance(space, DictConfig) or name not in space:
            continue
        if typed.get(f"{step}.space.{name}", "null") != "null":
            raise InputError(f"{key} and {step}.space.{name} are both given. Keep one.")
        space[name] = None


def _segmenter(config: DictConfig, settings: dict[str, Any]) -> dict[str, Any]:
    """`auto` is the preset's own segmenter. It has monai's settings, which no other may ignore."""
    if settings["name"] != "auto":
        return settings
    name = config.data.segmenter
    # Beside a checkpoint, an untrained monai stands for that model's own segmenter.
    if name == "monai" or settings["path"] or config.get("checkpoint"):
        return settings | {"name": "monai"}
    given: Any = OmegaConf.to_container(config.segmenter)
    defaults: Any = OmegaConf.to_container(OmegaConf.load(CONF / "segmenter" / "monai.yaml"))
    if changed := [key for key in given if key != "name" and given[key] != defaults.get(key)]:
        raise InputError(
            f"segmenter.{changed[0]} is a setting of segmenter=monai, and this data has "
            f"segmenter={name} by default. Add segmenter=monai to train your own."
        )
    return {"name": name}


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
