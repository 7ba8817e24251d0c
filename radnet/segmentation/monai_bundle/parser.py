"""A bundle's configuration, read as data. MONAI's own parser would evaluate it."""

import ast
import re
from pathlib import Path
from typing import Any

import yaml

from radnet.errors import InputError
from radnet.files import read_json

# `@id`, `%id`, and the usual way to put the network on a device.
_REFERENCE = re.compile(r"[@%]([\w#:]+)|\$@([\w#:]+)(?:\.to\(@\w+\))?")
_DEEPEST = 30


class BundleParser:
    def __init__(self, folder: Path) -> None:
        names = [folder / "configs" / f"inference.{end}" for end in ("json", "yaml", "yml")]
        self.path = next((path for path in names if path.is_file()), names[0])
        is_json = self.path.suffix == ".json"
        self.items = read_json(self.path) if is_json else yaml.safe_load(self.path.read_bytes())

    def refusal(self, finding: str) -> InputError:
        return InputError(
            f"{self.path} {finding}. radnet runs no code from a bundle, only listed networks and "
            "transforms with plain arguments. Change that in a copy of the bundle, or run it with "
            "MONAI and give the masks in the table."
        )

    def followed(self, value: Any) -> Any:
        """What a reference stands for, or the value itself."""
        for _ in range(_DEEPEST):
            if not isinstance(value, str) or not (found := _REFERENCE.fullmatch(value)):
                return value
            value = self.items
            for key in re.split("#|::", found[1] or found[2]):
                value = value[int(key) if isinstance(value, list) else key]
        raise self.refusal(f"has a circular reference at {value}")

    def plain(self, value: Any) -> Any:
        """Numbers, text, and lists and mappings of those, with references followed."""
        value = self.followed(value)
        if isinstance(value, str) and value.startswith(("$", "@", "%")):
            try:
                value = ast.literal_eval(value.removeprefix("$"))
            except (ValueError, SyntaxError):
                raise self.refusal(f"computes {value}") from None
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if isinstance(value, dict) and "_target_" not in value:
            return {key: self.plain(item) for key, item in value.items()}
        if value is None or isinstance(value, str | int | float):
            return value
        raise self.refusal(f"has {value} as an argument")

    def component(self, value: Any) -> tuple[str, dict[str, Any]]:
        """A MONAI class's short name, and its arguments as they are written."""
        value = self.followed(value)
        if not isinstance(value, dict) or "_target_" not in value:
            raise self.refusal(f"computes {value}")
        name = re.sub(r"^monai\.(\w+\.)*", "", value["_target_"])
        arguments = {key: item for key, item in value.items() if not re.fullmatch("_.+_", key)}
        return re.sub(r"(D|Dict)$", "d", name), arguments

    def steps(self, value: Any) -> list[tuple[str, dict[str, Any]]]:
        """The transforms that are switched on, with each Compose unpacked."""
        value = self.followed(value)
        if isinstance(value, list):
            return [step for item in value for step in self.steps(item)]
        name, arguments = self.component(value)
        if str(self.plain(value.get("_disabled_"))).lower() == "true":
            return []
        return self.steps(arguments["transforms"]) if name == "Compose" else [(name, arguments)]
