"""A seeded synthetic cohort, for trying radnet without a download."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Interval

VERSION = 2
COHORT = "cohort.csv"
NEW_PATIENTS = "new_patients"


@dataclass(frozen=True)
class DemoSettings:
    patients: Annotated[int, Interval(ge=8, le=10_000)]
    seed: Annotated[int, Ge(0)]
