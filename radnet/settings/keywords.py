"""A command's settings from Python's keywords. They are composed as a command line's are."""

import copy
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hydra.core.config_store import ConfigStore

from radnet.errors import InputError
from radnet.settings.compose import compose, parse_settings, settings_class
from radnet.settings.fields import default_options
from radnet.settings.overrides import preset_option, quoted
from radnet.settings.unused import refuse_unused

# Settings that hold names of the user's own, or a library's, which no config file lists.
_OPEN = (
    *("model.", "models.", "links.", "features.radiomics.", "features.extractors."),
    *("data.channels.", "data.labels.", "data.regions.", "data.choose."),
)


def from_keywords(command: str, keywords: Mapping[str, Any], **given: Any) -> Any:
    """`given` are the settings that the function's own arguments stand for."""
    keywords = {k: v for k, v in keywords.items() if k != "experiment" or v is not None}
    for cohort in (given.get("input"), given.get("data__table")):
        if not isinstance(cohort, str | Path | pd.DataFrame | None):
            raise InputError(
                f"The cohort is a {type(cohort).__name__}. Give a path or a DataFrame."
            )
    config_dir = keywords.pop("config_dir", None)
    groups = default_options(settings_class(command))
    leaves = [leaf for key, value in keywords.items() for leaf in _leaves(_key(key), value, groups)]
    leaves += [(_key(key), value) for key, value in given.items() if value is not None]
    settings = dict(leaves)
    if len(settings) < len(leaves):
        keys = [key for key, _ in leaves]
        raise InputError(f"{max(keys, key=keys.count)} is given twice. Keep one.")
    objects = {key: value for key, value in settings.items() if isinstance(value, pd.DataFrame)}
    settings |= dict.fromkeys(objects, "<DataFrame>")
    if hasattr(estimator := settings.get("model"), "fit"):
        option = _register(estimator, settings.get("task") == "regression")
        objects["model.implementation"], settings["model"] = estimator, option
        settings = {_estimator_key(key): value for key, value in settings.items()}
    words = tuple(_override(key, value, groups) for key, value in settings.items())
    # Files of the user's own may change between calls.
    own_files = config_dir or str(settings.get("data")).endswith((".yaml", ".yml"))
    values = compose(command, words, config_dir) if own_files else _composed(command, words)
    values = copy.deepcopy(values) | ({} if "out" in settings else {"out": None})
    refuse_unused(command, [values])
    return parse_settings(command, values, objects)


# Composing takes longer than fitting a small model.
_composed = lru_cache(compose)


def _key(keyword: str) -> str:
    """`data__clinical` is `data.clinical`, as in scikit-learn's nested parameters."""
    return keyword if "." in keyword else keyword.replace("__", ".")


def _leaves(key: str, value: Any, groups: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """A mapping stands for the settings below its key. In a group, `name` chooses the option."""
    if not isinstance(value, Mapping) or not value:
        group = key.removesuffix(".name")
        yield (group if group in groups else key), value
        return
    if key == "select" and "name" not in value:
        yield key, list(value)
    for name, inner in value.items():
        if key != "select" or inner != {}:
            yield from _leaves(f"{key}.{name}", inner, groups)


def _estimator_key(key: str) -> str:
    """An estimator's own nested parameters keep their underscores: `model.svc__C`."""
    prefix = next((one for one in ("model.space.", "model.") if key.startswith(one)), "")
    return prefix + key.removeprefix(prefix).replace(".", "__") if prefix else key


def _override(key: str, value: Any, groups: Mapping[str, str]) -> str:
    if key in groups and (value is None or value is False):
        value = "none"
    if key in ("out", "cache") and not isinstance(value, str | Path | None):
        raise InputError(f"{key} is {value!r}. Give a folder, or None for no {key}.")
    if key == "data":
        value = preset_option(str(value))
    return f"{'++' * key.startswith(_OPEN)}{key}={_text(key, value)}"


def _text(key: str, value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series):
        value = value.tolist()
    if isinstance(value, str | Path):
        return quoted(str(value).replace("${", r"\${"))
    if isinstance(value, list | tuple | range):
        return f"[{','.join(_text(key, item) for item in value)}]"
    if value is None or isinstance(value, bool | int | float) or value == {}:
        return json.dumps(value)
    raise InputError(
        f"{key} is a {type(value).__name__}. Give text, a number, a path or a list of those."
    )


def _register(estimator: Any, regression: bool) -> str:
    """Offer a user's estimator as an option of the `model` group."""
    methods = ("predict_proba", "decision_function")
    if not any(hasattr(estimator, name) for name in methods) and not regression:
        raise InputError(f"model={estimator!r} has neither predict_proba nor decision_function.")
    name = type(estimator).__name__
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(f"model is {estimator!r}. Give an instance of a scikit-learn estimator.")
    ConfigStore.instance().store(f"own_{name}", {"name": name}, group="model")
    return f"own_{name}"
