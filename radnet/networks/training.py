"""One Lightning loop for every network."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pytorch_lightning as lightning
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from radnet.errors import InputError
from radnet.execution.console import progress
from radnet.networks.runtime import confined_to, send

Batch = tuple[Tensor, ...]
# Early stopping's patience, as a fraction of all steps.
_PATIENCE = 0.4
_SAVE_EVERY = 200


@dataclass(frozen=True)
class Schedule:
    """A short warm-up, and a decay over the second half of the steps."""

    steps: int
    learning_rate: float
    weight_decay: float


def fit_network(
    network: nn.Module,
    draw_batch: Callable[[], Batch],
    loss: Callable[..., Tensor],
    schedule: Schedule,
    device: torch.device,
    title: str,
    held_out: tuple[Batch, int] | None = None,
    *,
    optimizer: Callable[..., torch.optim.Optimizer] | None = None,
    mixed_precision: bool = False,
) -> float:
    """Minimise `loss(*draw_batch())`. The network comes back on the CPU, in evaluation mode.

    `held_out` is a batch and a number of steps. The loss on that batch is checked that often,
    for early stopping, and the best weights are kept. Returns that best loss, or NaN without one.
    """

    class LossTask(Task):
        def draw(self) -> Batch:
            return draw_batch()

        def training_step(self, batch: Batch) -> Tensor:
            return loss(*batch)

        def optimizer(self) -> torch.optim.Optimizer:
            if optimizer is None:
                return super().optimizer()
            return optimizer(self.parameters(), schedule.learning_rate, schedule.weight_decay)

    callbacks = [_EarlyStopping(*held_out)] if held_out else []
    run_task(LossTask(network, schedule), device, title, callbacks, mixed_precision=mixed_precision)
    return next((one.best[0] for one in callbacks if one.best), math.nan)


class Task(lightning.LightningModule):
    """A network to train. A subclass samples a batch in `draw`, and defines `training_step`."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        super().__init__()
        self.network, self.schedule = network.train(), schedule

    def draw(self) -> Batch:
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        rate, decay = self.schedule.learning_rate, self.schedule.weight_decay
        # Under mixed precision Lightning does not clip the gradients of a fused optimiser.
        fused = self.trainer.precision == "32-true"
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=fused)

    def on_after_batch_transfer(self, *_: Any) -> Batch:
        # Sampling in this hook runs in full precision, and in the process that uses the batch.
        return tuple(send(part, self.device) for part in self.draw())

    def configure_optimizers(self) -> Any:
        optimizer, steps = self.optimizer(), self.schedule.steps
        warm_up_then_decay = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(10 * (step + 1) / steps, 1, 2 * (1 - step / steps))
        )
        return [optimizer], [{"scheduler": warm_up_then_decay, "interval": "step"}]


def run_task(
    task: Task,
    device: torch.device,
    title: str,
    callbacks: Sequence[lightning.Callback],
    *,
    checkpoint: Path | None = None,
    devices: int = 1,
    mixed_precision: bool = False,
) -> None:
    """Train to the last step, resuming from `checkpoint` if that file exists.

    Several `devices` are that one and those that follow it.
    """
    steps, first = task.schedule.steps, device.index
    with _quiet_lightning(), confined_to(device), progress(title, steps) as advance:
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=devices if first is None else list(range(first, first + devices)),
            strategy="ddp_spawn" if devices > 1 else "auto",
            precision=_half_precision(device) if mixed_precision else "32-true",
            max_steps=steps,
            gradient_clip_val=5.0,
            barebones=True,
            callbacks=[
                *callbacks,
                *([_ShowProgress(advance)] if devices == 1 else []),
                *([_SaveCheckpoint(checkpoint)] if checkpoint else []),
                *([_TinyMapsIn32Bits()] if mixed_precision and device.type == "cpu" else []),
            ],
            # Without this, Lightning treats a run inside a SLURM job as one rank of many.
            plugins=[LightningEnvironment()],
        )
        resumed = checkpoint if checkpoint and checkpoint.exists() else None
        trainer.fit(task, torch.arange(steps), ckpt_path=resumed, weights_only=True)
    task.network.cpu().eval()
    if not all(torch.isfinite(weights).all() for weights in task.network.parameters()):
        raise InputError(f"{title} diverged. Lower its learning_rate.")


def _half_precision(device: torch.device) -> Literal["16-mixed", "bf16-mixed", "32-true"]:
    """A CPU with bfloat16 instructions trains twice as fast with them. Others emulate it slowly."""
    if device.type == "cuda":
        # A card from before Ampere has only float16, whose loss scaling waits for it in each step.
        return "bf16-mixed" if torch.cuda.get_device_capability(device)[0] >= 8 else "16-mixed"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"


class _TinyMapsIn32Bits(lightning.Callback):
    """On a CPU, torch 2.14 can give a wrong bfloat16 gradient, or NaN, to a kernel that is larger
    than its input, as on the deepest level of a network.
    """

    def on_train_start(self, trainer: lightning.Trainer, task: Any) -> None:
        self.layers = [one for one in task.modules() if isinstance(one, nn.Conv2d | nn.Conv3d)]
        for layer in self.layers:
            vars(layer)["forward"] = partial(self._forward, layer.forward)

    def on_train_end(self, *_: Any) -> None:
        for layer in self.layers:
            del vars(layer)["forward"]

    @staticmethod
    def _forward(convolve: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
        if min(maps.shape[2:]) > 2:
            return convolve(maps)
        with torch.autocast("cpu", enabled=False):
            return convolve(maps.float())


class _ShowProgress(lightning.Callback):
    def __init__(self, advance: Callable[[], None]) -> None:
        self.advance = advance

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        for _ in range(trainer.global_step):
            self.advance()

    def on_train_batch_end(self, *_: Any) -> None:
        self.advance()


class _SaveCheckpoint(lightning.Callback):
    """Keeps one checkpoint, which is replaced atomically so that a kill cannot corrupt it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        if trainer.global_step % _SAVE_EVERY == 0 and trainer.global_step < trainer.max_steps:
            unfinished = self.path.with_suffix(".partial")
            trainer.save_checkpoint(unfinished, weights_only=False)
            if trainer.is_global_zero:
                unfinished.replace(self.path)


class MovingAverage(lightning.Callback):
    """Ends a training with an exponential moving average of the weights over about `steps`.

    Lightning's WeightAveraging waits for the GPU twice in each step.
    """

    def __init__(self, steps: float) -> None:
        self.steps = max(1, steps)
        self.average: list[Tensor] = []

    def on_train_start(self, trainer: lightning.Trainer, task: Any) -> None:
        self.current = [one for one in task.state_dict().values() if one.is_floating_point()]
        self.average = [one.to(task.device) for one in self.average]

    def on_train_batch_end(self, *_: Any) -> None:
        self.average = self.average or [one.clone() for one in self.current]
        changes = torch._foreach_sub(self.current, self.average)
        torch._foreach_div_(changes, self.steps)
        torch._foreach_add_(self.average, changes)

    def on_train_end(self, *_: Any) -> None:
        torch._foreach_copy_(self.current, self.average)

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.average = state_dict["average"]


class _EarlyStopping(lightning.Callback):
    """Early stopping that keeps its weights in memory, where Lightning's writes a checkpoint."""

    def __init__(self, batch: Batch, every: int) -> None:
        self.batch, self.every = batch, every
        self.best: tuple[float, int, dict[str, Tensor]] | None = None

    @torch.no_grad()
    def on_train_batch_end(self, trainer: lightning.Trainer, task: Any, *_: Any) -> None:
        step = trainer.global_step
        if step % self.every:
            return
        task.network.eval()
        loss = float(task.training_step([part.to(task.device) for part in self.batch]))
        task.network.train()
        if self.best is None or loss < self.best[0]:
            self.best = loss, step, copy.deepcopy(task.network.state_dict())
        trainer.should_stop = step - self.best[1] > _PATIENCE * trainer.max_steps

    def on_train_end(self, trainer: lightning.Trainer, task: Any) -> None:
        if self.best is not None:
            task.network.load_state_dict(self.best[2])


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        try:
            yield
        except SystemExit as stop:
            # Lightning turns Ctrl-C into exit status 1, which here means "some cases failed".
            raise KeyboardInterrupt from stop
