"""The training loop."""

import torch

from radnet.networks.training import Schedule, fit_network


def test_mixed_precision_gives_the_right_gradient_to_a_kernel_larger_than_its_input():
    torch.manual_seed(0)
    layer, maps = torch.nn.Conv3d(32, 32, 3, padding=1), torch.randn(8, 32, 2, 2, 2)

    def loss(batch):
        return layer(batch).float().square().mean()

    (expected,), found = torch.autograd.grad(loss(maps), layer.weight), []
    layer.weight.register_hook(lambda gradient: found.append(gradient.clone()))
    schedule, cpu = Schedule(3, learning_rate=0, weight_decay=0), torch.device("cpu")
    fit_network(layer, lambda: (maps,), loss, schedule, cpu, "Training", mixed_precision=True)
    torch.testing.assert_close(found, [expected] * 3, atol=1e-4, rtol=0.05)
