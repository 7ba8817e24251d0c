"""What a study predicts, and all that depends on which kind of outcome that is."""

from typing import Annotated

from pydantic import Field

from radnet.cohort.outcome.base import Outcome
from radnet.cohort.outcome.classes import Classes
from radnet.cohort.outcome.regression import Regression
from radnet.cohort.outcome.survival import Survival

__all__ = ["AnyOutcome", "Classes", "Outcome", "Regression", "Survival"]

# As a saved model records it.
AnyOutcome = Annotated[Classes | Regression | Survival, Field(discriminator="task")]
