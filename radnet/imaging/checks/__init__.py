"""Quality checks of scans, and the result of one check."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Check:
    """A measured value and its threshold. A failed check gives the case the status `review`."""

    name: str
    channel: str
    value: float
    threshold: float
    passed: bool
    # The finding and the remedy; empty when the check has passed.
    message: str

    @classmethod
    def at_most(cls, name: str, channel: str, value: float, limit: float, finding: str) -> Self:
        return cls._result(name, channel, value, limit, value <= limit, finding)

    @classmethod
    def at_least(cls, name: str, channel: str, value: float, limit: float, finding: str) -> Self:
        return cls._result(name, channel, value, limit, value >= limit, finding)

    @classmethod
    def failed(cls, name: str, channel: str, finding: str) -> Self:
        """A yes-or-no check that has not passed."""
        return cls.at_least(name, channel, 0, 1, finding)

    @classmethod
    def _result(
        cls, name: str, channel: str, value: float, limit: float, passed: bool, finding: str
    ) -> Self:
        message = "" if passed else f"{channel} {finding}"
        return cls(name, channel, float(value), float(limit), bool(passed), message)
