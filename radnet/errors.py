"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class RadnetError(Exception):
    """The message gives the finding and the remedy."""


class InputError(RadnetError):
    """The settings, the table or the model cannot be used, so the whole run stops."""


class CaseError(RadnetError):
    """One case cannot be used. The workflow names the case and goes on with the others."""

    # The file that could not be opened, where that is the cause.
    unopened: str | None = None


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


@contextmanager
def collecting(kind: type[RadnetError], messages: list[str]) -> Iterator[None]:
    """Note an error and carry on, so that all problems can be reported at once."""
    try:
        yield
    except kind as error:
        messages.append(str(error))
