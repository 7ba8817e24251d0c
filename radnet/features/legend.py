"""What an extractor's map shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class MapLegend:
    """A map that has one is an overlay on the case's page."""

    title: str
    # One sentence for the reader.
    caption: str
    # What each value other than 0 stands for. A map of numbers has none, and gets a colour bar.
    labels: Mapping[int, str] = field(default_factory=dict)
    # The channel to show it over, if it comes from one alone.
    channel: str | None = None
