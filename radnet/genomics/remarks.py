"""What was done to the input, kept for the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Remarks:
    # Warnings head the page. Notes are steps of the method.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Rows of kind (case, sample or gene), name and reason.
    left_out: list[tuple[str, str, str]] = field(default_factory=list)

    def leave_out(self, kind: str, names: Iterable[str], reason: str, warn: bool = True) -> None:
        if names := list(names):
            self.left_out += [(kind, name, reason) for name in names]
            said = f"Left out {counted(len(names), kind)} {reason}: {some(names)}."
            (self.warnings if warn else self.notes).append(said)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
