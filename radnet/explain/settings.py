"""The `explain` group."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

Count = Annotated[int, Ge(1)]


@dataclass(frozen=True)
class ExplainSettings:
    name: Literal["default", "full"]
    cases: Count | None
    baselines: bool
    stability_cases: Count
    refits: Count
    top: Count
    shap_permutations: Count
    lime_samples: Annotated[int, Ge(100)]
    gradient_steps: Annotated[int, Ge(2)]
    maps: tuple[Literal["gradcam", "integrated_gradients", "lime"], ...]
