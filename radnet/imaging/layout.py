"""Where the working grid lies, before any channel is put on it."""

from dataclasses import dataclass, field

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.checks.check import Check
from radnet.imaging.grid import Grid
from radnet.imaging.intensity import Scale


@dataclass
class Layout:
    grid: Grid
    # For each channel, from a position on the grid to the same anatomy in its own image.
    transforms: dict[str, FloatArray]
    # On the grid; None unless it is a brain study.
    brain: BoolArray | None = None
    notes: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    scales: dict[str, Scale] = field(default_factory=dict)
