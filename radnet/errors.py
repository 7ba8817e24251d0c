"""Errors and warnings that a user can act on. The command line prints them with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal


class RadnetError(Exception):
    """The message gives the finding and the remedy."""


class InputError(RadnetError):
    """The settings, the table or the model cannot be used, so the whole run stops."""


class CaseError(RadnetError):
    """One case cannot be used. The run names the case and goes on with the others."""

    # The file that could not be opened, where that is the cause.
    unopened: str | None = None


class NoLesionError(CaseError):
    """A whole scan was searched, and has nothing to measure. That is a result, and no failure."""


class NothingAtPointError(CaseError):
    """The segmenter sees no lesion at the case's point."""


class DiskError(OSError):
    """A file could not be written. That is no case's fault, so the whole run stops."""

    def __str__(self) -> str:
        return (
            f"cannot write to {self.args[0]}: the disk is full or a quota is used up. Free some "
            "space, or move `cache` or `out`. The same command resumes."
        )


class MissingExtraError(InputError):
    """An option needs a library that is not installed by default."""

    def __init__(self, option: str, extra: str) -> None:
        super().__init__(option, extra)

    def __str__(self) -> str:
        option, extra = self.args
        return f'{option} needs an extra. In the radnet checkout, run: pip install ".[{extra}]"'


WarningKind = Literal[
    "leak",  # a predictor alone gives the outcome, or a link was given true classes
    "site",  # the outcome is confounded with site
    "patients",  # cases were taken to be one patient's
    "left_out",  # a target, column, case or comparison could not be used
    "failed",  # some cases failed
    "no_lesion",  # a search found nothing in some cases
    "note",  # what the model's author wants its users to know
    "review",  # evaluated cases are marked for review
    "masks",
    "performance",  # the model is not validated, or no better than chance
    "overlap",  # evaluated cases were trained on, or that cannot be told
    "shift",  # features differ from the training cohort's
    "version",  # radnet has changed since the model was trained
    "other",
]


@dataclass(frozen=True)
class StudyWarning:
    """What a reader of the results must know. Code goes by `kind`, and never by the message."""

    kind: WarningKind
    message: str
    target: str | None = None

    def __str__(self) -> str:
        return self.message


def warnings_of(kind: WarningKind, messages: Iterable[str]) -> list[StudyWarning]:
    return [StudyWarning(kind, message) for message in messages]


@contextmanager
def collecting(kind: type[RadnetError], messages: list[str]) -> Iterator[None]:
    """Note an error and carry on, so that all problems can be reported at once."""
    try:
        yield
    except kind as error:
        messages.append(str(error))
