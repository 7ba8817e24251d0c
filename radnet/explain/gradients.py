"""Captum's methods for the networks, with the background rows as baselines."""

import warnings

import numpy as np
import torch
from captum.attr import DeepLiftShap, GradientShap, IntegratedGradients
from torch import Tensor, nn

from radnet.arrays import FloatArray
from radnet.explain.score import ExplainedScore
from radnet.networks.runtime import seeded


def gradient_values(
    output: ExplainedScore, cases: FloatArray, steps: int, seed: int
) -> dict[str, FloatArray]:
    member = output.member
    assert member is not None
    score = _Score(member.learner.as_module(), _tensor(output.learner_weights)).eval()
    baselines = _tensor(member.view(output.background))
    found: dict[str, list[Tensor]] = {
        "integrated_gradients": [],
        "deeplift": [],
        "gradient_shap": [],
    }
    # Captum warns of the hooks that it sets.
    with warnings.catch_warnings(action="ignore"):
        for case in _tensor(member.view(cases)).split(1):
            along = IntegratedGradients(score).attribute(
                case.expand_as(baselines), baselines, n_steps=steps
            )
            found["integrated_gradients"].append(along.mean(dim=0))
            pair = baselines if len(baselines) > 1 else baselines.repeat(2, 1)
            found["deeplift"].append(DeepLiftShap(score).attribute(case, pair)[0])
            with seeded(seed):
                samples = steps * len(baselines)
                found["gradient_shap"].append(
                    GradientShap(score).attribute(case, baselines, samples)[0]
                )
    return {
        method: output.spread(torch.stack(rows).detach().numpy()) for method, rows in found.items()
    }


class _Score(nn.Module):
    def __init__(self, network: nn.Module, weights: Tensor) -> None:
        super().__init__()
        self.network, self.weights = network, weights

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.network(inputs)
        return outputs @ self.weights[-outputs.shape[1] :]


def _tensor(array: FloatArray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
