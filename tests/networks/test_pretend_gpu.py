"""The pretend GPU refuses what CUDA refuses, and counts what makes the CPU wait."""

import copy

import numpy as np
import pytest
import torch

from tests.pretend_gpu import pretend_gpu


@pytest.fixture
def gpu():
    with pretend_gpu(count=2) as gpu:
        yield gpu


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: there + here.to("cuda:1"),
        lambda there, here: torch.cat([there[1:].detach(), here]),
        lambda there, here: here.add_(there.sum()),
        lambda there, here: here[there.long()],
        lambda there, here: there.__setitem__([0, 1, 2], here),
        lambda there, here: torch.nn.Linear(3, 1)(there),
        lambda there, here: copy.deepcopy(torch.nn.Linear(3, 1).cuda())(here),
        lambda there, here: torch.vmap(torch.mul)(there[None], here[None]),
        lambda there, here: torch.autograd.grad(there.requires_grad_().sum(), there)[0] * here,
        lambda there, here: torch.rand(3, device="cuda", generator=torch.Generator()),
        lambda there, here: there.numpy(),
        lambda there, here: np.asarray(there * 2),
    ],
)
def test_it_refuses_mixed_devices_and_numpy(gpu, mistake):
    with pytest.raises((RuntimeError, TypeError), match=r"one device|to numpy|generator of"):
        mistake(torch.ones(3, device="cuda"), torch.ones(3))


@pytest.mark.parametrize(
    ("action", "waits"),
    [
        (lambda there: there.sum().item(), 1),
        (lambda there: bool(there.any()), 1),
        (lambda there: there.cpu().numpy(), 1),
        (lambda there: there[there > 0], 1),
        (lambda there: there[[0, 2]], 1),
        (lambda there: there[torch.tensor([0, 2])], 1),
        (lambda there: there.new_tensor([1, 2]), 1),
        (lambda there: torch.tensor([1, 2], device=there.device), 1),
        (lambda there: torch.ones(3).to(there), 1),
        (lambda there: torch.ones(3).pin_memory().to(there.device, non_blocking=True), 0),
        (lambda there: there[there.long()][1:] * torch.tensor(2.0), 0),
        (lambda there: there.where(there > 0, torch.zeros_like(there)).to("cuda"), 0),
    ],
)
def test_it_counts_what_waits_for_the_card(gpu, action, waits):
    action(torch.ones(3, device="cuda"))
    assert len(gpu.synchronisations) == waits


def test_it_gives_each_training_step_its_waits(gpu):
    layer = torch.nn.Linear(3, 1).to("cuda")
    optimizer = torch.optim.AdamW(layer.parameters())
    for step in range(4):
        loss = layer(torch.ones(2, 3, device="cuda")).sum()
        if step == 2:
            loss.item()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        optimizer.step()
    assert [len(waits) for waits in gpu.steps[1:]] == [0, 1, 0]
    assert layer.weight.grad.device == torch.device("cuda:0") and gpu.used == {0}
    assert layer.cpu().weight.detach().numpy().shape == (1, 3)
