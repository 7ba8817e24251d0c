"""Lists of names in a sentence."""

from collections.abc import Iterable, Sequence


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = [*items] or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def first_names(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
