"""Field types and defaults of the settings classes, as Hydra composes them."""

from dataclasses import MISSING, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field, InstanceOf

type OneOrMany[T] = Annotated[
    tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
UserPath = Annotated[Path, BeforeValidator(lambda v: Path(str(v)).expanduser())]
CohortSource = Annotated[InstanceOf[pd.DataFrame] | UserPath, Field(union_mode="left_to_right")]


def option(default: str, base: Any = MISSING) -> Any:
    """A setting that is chosen among the files of its folder in conf/, which change `base`."""
    return field(metadata={"option": default, "composed": base})


def composed(default: Any) -> Any:
    """A default that is a mapping, or that Hydra works out from other settings."""
    return field(metadata={"composed": default})


def default_options(kind: type) -> dict[str, str]:
    return {one.name: one.metadata["option"] for one in fields(kind) if "option" in one.metadata}


def default_values(kind: type) -> dict[str, Any]:
    """As Hydra takes them. A default that is a settings class stands for its own defaults."""
    values: dict[str, Any] = {}
    for one in fields(kind):
        value = one.metadata.get("composed", one.default)
        if isinstance(value, type) and is_dataclass(value):
            values[one.name] = default_values(value)
        elif value is not MISSING:
            values[one.name] = list(value) if isinstance(value, tuple) else value
    return values
