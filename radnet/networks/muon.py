"""Muon (Jordan et al. 2024) for convolutions. torch's own takes only matrices, in bfloat16."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# The Newton-Schulz polynomial, whose iteration takes every singular value to about 1.
_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
# Gives an update the root mean square of a usual AdamW update, so that one rate serves both.
_AS_ADAM = 0.2


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the kernels, and AdamW for all other parameters."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        parameters = list(parameters)
        kernels = [p for p in parameters if _is_kernel(p)]
        others = [p for p in parameters if not _is_kernel(p)]
        groups: list[dict[str, Any]] = [
            {"params": kernels},
            {"params": others, "weight_decay": 0.0},
        ]
        super().__init__(groups, rate, weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group, by_rows = self.param_groups[0], defaultdict(list)
        for kernel in group["params"]:
            by_rows[len(kernel)].append(kernel)
            if not self.state[kernel]:
                # AdamW's own loader expects a step count in every state.
                self.state[kernel].update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
        for kernels in by_rows.values():
            momenta = [self.state[kernel]["momentum"] for kernel in kernels]
            gradients = [kernel.grad for kernel in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch._foreach_lerp(gradients, momenta, _MOMENTUM)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            updates = _orthogonal([one.flatten(1) for one in ahead])
            for kernel, update in zip(kernels, updates, strict=True):
                size = group["lr"] * _AS_ADAM * max(update.shape) ** 0.5
                kernel.sub_(update.view(kernel.shape), alpha=size)
                # AdamW skips a parameter with no gradient.
                kernel.grad = None
        super().step()
        return loss


def _is_kernel(parameter: Tensor) -> bool:
    return parameter.ndim > 2 and parameter.shape[-1] > 1


def _orthogonal(matrices: list[Tensor]) -> list[Tensor]:
    """About U V' of each matrix's singular value decomposition, by Newton-Schulz iteration.

    They have the same number of rows. Iterating on all at once spares a GPU many small kernels.
    """
    a, b, c = _COEFFICIENTS
    matrices = [matrix / (matrix.norm() + 1e-12) for matrix in matrices]
    # Iterating on the small Gram matrix avoids products with the wide one.
    gram = torch.stack([matrix @ matrix.T for matrix in matrices])
    total = identity = torch.eye(gram.shape[1], device=gram.device)
    for _ in range(5):
        factor = a * identity + b * gram + c * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    return [one @ matrix for one, matrix in zip(total, matrices, strict=True)]
