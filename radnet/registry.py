"""Finding a classifier, selector, segmenter or extractor by its name, and reading its settings."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from radnet.errors import InputError

adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def find_class[T](base: type[T], name: str, what: str) -> type[T]:
    """The subclass of `base` whose `name` this is, among those that have been imported.

    A saved model gives only the name, so opening one never imports code.
    """
    known = named_classes(base)
    if name not in known:
        raise InputError(
            f"There is no {what} {name!r}. Use {', '.join(sorted(known))} or, for one of your own, "
            "import its class first or give its config folder as --config-dir."
        )
    return known[name]


def named_classes[T](base: type[T]) -> dict[str, type[T]]:
    """The imported subclasses of `base` that have a `name` of their own, by that name."""
    return {vars(one)["name"]: one for one in _subclasses(base) if "name" in vars(one)}


def _subclasses[T](base: type[T]) -> Iterator[type[T]]:
    for one in base.__subclasses__():
        yield one
        yield from _subclasses(one)


def outside_code(kind: type) -> list[str]:
    """The methods of a user's class as text, so that editing one in a notebook renews the cache."""

    def text(code: CodeType) -> str:
        constants = [
            text(one) if isinstance(one, CodeType) else repr(one) for one in code.co_consts
        ]
        return repr((code.co_code, code.co_names, constants))

    own = () if kind.__module__.startswith("radnet.") else vars(kind).values()
    return [text(one.__code__) for one in own if isinstance(one, FunctionType)]


def parse[T](kind: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Settings as a dataclass. A wrong or unknown one is refused under the key that users type."""
    try:
        return adapter(kind).validate_python(values, extra="forbid")
    except ValidationError as error:
        problems = [
            f"{prefix}{_key(values, problem['loc'])} is {problem['input']!r}: "
            + ("there is no such setting" if "unexpected" in problem["type"] else problem["msg"])
            for problem in error.errors()
        ]
        raise InputError("\n".join(problems)) from error


def _key(values: Any, location: tuple[int | str, ...]) -> str:
    """The key as the user types it, without the names that pydantic gives a union's members."""
    parts = []
    for part in location:
        if isinstance(values, Mapping) and part in values:
            parts.append(str(part))
            values = values[part]
    return ".".join(parts or map(str, location))
