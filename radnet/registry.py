"""Finding a classifier, selector, segmenter or extractor by its name."""

from collections.abc import Iterator
from typing import TypeVar

from radnet.errors import InputError

T = TypeVar("T")


def find_class(base: type[T], name: str, what: str) -> type[T]:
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


def named_classes(base: type[T]) -> dict[str, type[T]]:
    """The imported subclasses of `base` that have a `name` of their own, by that name."""
    return {vars(one)["name"]: one for one in _subclasses(base) if "name" in vars(one)}


def _subclasses(base: type[T]) -> Iterator[type[T]]:
    for one in base.__subclasses__():
        yield one
        yield from _subclasses(one)
