"""What the analysis did to its input, collected for the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from radnet.text import counted, first_names


@dataclass
class AnalysisNotes:
    # Sentences for the top of the page, and for its Methods section.
    warnings: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    # Rows of kind (case, sample or gene), name and reason.
    left_out: list[tuple[str, str, str]] = field(default_factory=list)

    def leave_out(self, kind: str, names: Iterable[str], reason: str, warn: bool = True) -> None:
        if names := list(names):
            self.left_out += [(kind, name, reason) for name in names]
            sentence = f"Left out {counted(len(names), kind)} {reason}: {first_names(names)}."
            (self.warnings if warn else self.methods).append(sentence)
