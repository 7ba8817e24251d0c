"""A bundle's configuration, read as data. MONAI's own parser would run the code in it."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import yaml

from radnet.errors import InputError
from radnet.files import read_json
from radnet.segmentation.monai_bundle.expressions import UnknownExpressionError, evaluate

Component = tuple[str, dict[str, Any]]

_REFERENCE = re.compile(r"[@%]([\w#:]+)")
# Arguments that say where data is, which radnet decides.
_LEFT_OUT = ("keys", "source_key", "allow_missing_keys", "device", "sw_device", "progress")


class BundleParser:
    def __init__(self, folder: Path) -> None:
        names = [folder / "configs" / f"inference.{end}" for end in ("json", "yaml", "yml")]
        self.folder, self.path = folder, next((path for path in names if path.is_file()), names[0])
        is_json = self.path.suffix == ".json"
        items = read_json(self.path) if is_json else yaml.safe_load(self.path.read_bytes())
        self.items = items | {"bundle_root": "."}
        self._following: list[str] = []

    def refusal(self, finding: str) -> InputError:
        return InputError(
            f"{self.path} {finding}. radnet runs no code from a bundle, only listed networks and "
            "transforms with plain arguments. Change that in a copy of the bundle, or run it with "
            "MONAI and give the masks in the table."
        )

    def part(self, name: str) -> Any:
        """What the evaluator is given under a name, or else the item of that name."""
        evaluator = self.followed(self.items.get("evaluator"))
        if isinstance(evaluator, dict) and name in evaluator:
            return evaluator[name]
        return self.items[name]

    def followed(self, value: Any) -> Any:
        """What a reference or an expression stands for, or the value itself."""
        if not isinstance(value, str) or not value.startswith(("$", "@", "%")):
            return value
        if found := _REFERENCE.fullmatch(value):
            return self._item(found[1])
        functions: dict[str, Callable[..., Any]] = {
            "len": len,
            "list": list,
            "tuple": list,
            "os.path.join": posixpath.join,
            "torch.load": self._arrays,
            "torch.as_tensor": list,
            "torch.from_numpy": list,
        }
        try:
            return evaluate(value.removeprefix("$"), self._item, functions)
        except UnknownExpressionError:
            raise self.refusal(f"computes {value}") from None

    def plain(self, value: Any) -> Any:
        """Numbers, text, and lists and mappings of those, with references followed."""
        value = self.followed(value)
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if isinstance(value, dict) and "_target_" not in value:
            return {key: self.plain(item) for key, item in value.items()}
        if value is None or isinstance(value, str | int | float):
            return value
        raise self.refusal(f"has {value} as an argument")

    def component(self, value: Any) -> Component:
        """A MONAI class's short name, and its arguments as they are written."""
        value = self.followed(value)
        if not isinstance(value, dict) or "_target_" not in value:
            raise self.refusal(f"computes {value}")
        name = re.sub(r"^monai\.(\w+\.)*", "", value["_target_"])
        arguments = {key: item for key, item in value.items() if not re.fullmatch("_.+_", key)}
        return re.sub(r"(D|Dict)$", "d", name), arguments

    def allowed(self, component: Component, names: Any) -> Component:
        """A component whose name is in a Literal, with plain arguments."""
        name, arguments = component
        if name not in get_args(names):
            raise self.refusal(f"uses {name}, which is none of {', '.join(get_args(names))}")
        return name, self.arguments(arguments)

    def arguments(self, written: dict[str, Any]) -> dict[str, Any]:
        return {key: self.plain(value) for key, value in written.items() if key not in _LEFT_OUT}

    def steps(self, value: Any) -> list[Component]:
        """The transforms that are switched on, with each Compose unpacked."""
        value = self.followed(value)
        if isinstance(value, list):
            return [step for item in value for step in self.steps(item)]
        name, arguments = self.component(value)
        if str(self.plain(value.get("_disabled_"))).lower() == "true":
            return []
        return self.steps(arguments["transforms"]) if name == "Compose" else [(name, arguments)]

    def model_file(self, path: str) -> Path:
        """The file in the bundle's models/ that a path means. It may be one of its author's."""
        parts = path.replace("\\", "/").split("/")
        start = max((n + 1 for n, part in enumerate(parts) if part == "models"), default=-1)
        name = "/".join(parts[start:]).lstrip("/")
        if ".." in parts[start:] or not (file := self.folder / "models" / name).is_file():
            raise InputError(
                f"The bundle in {self.folder} has no models/{name}. Download its weights."
            )
        return file

    def _item(self, name: str) -> Any:
        if name in self._following:
            raise self.refusal(f"has a circular reference at @{name}")
        self._following.append(name)
        value = self.items
        for key in re.split("#|::", name):
            value = self.followed(value[int(key) if isinstance(value, list) else key])
        self._following.pop()
        return value

    def _arrays(self, path: str, *_: object) -> dict[str, Any]:
        """The arrays of a file as lists. DiNTS keeps its architecture in one."""
        from radnet.segmentation.checkpoints import read_checkpoint

        stored = read_checkpoint(self.model_file(path))
        return {name: array.tolist() for name, array in stored.items() if hasattr(array, "tolist")}
