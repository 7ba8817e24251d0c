"""Training one of the segmenter's networks."""

import math
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from monai.losses import DiceLoss
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor
from torch.nn import functional

from radnet.cohort.protocol import Protocol
from radnet.execution.console import progress
from radnet.files import write_json
from radnet.networks.muon import Muon
from radnet.networks.runtime import find_device, save_weights, seeded, within_memory
from radnet.networks.training import Batch, Schedule, Task, run_task
from radnet.networks.unet import NestedUNet
from radnet.segmentation.ensemble import Example, training_digests
from radnet.segmentation.settings import UNetTraining
from radnet.segmentation.unet.examples import lesion_voxels, read_volume, write_example
from radnet.segmentation.unet.patches import PatchSampler, ScannerAugmentation

# The weights that are kept are a moving average over about this share of the steps.
_AVERAGED = 0.03


def fit_member(
    folder: Path,
    scratch: Path,
    cases: Sequence[Example],
    protocol: Protocol,
    settings: UNetTraining,
    fold: int,
    device: str,
) -> None:
    """Train one fold's network into `folder`, resuming from any checkpoint in `scratch`."""
    seed = settings.seed * settings.folds + fold
    title = f"Training the segmenter, fold {fold + 1} of {settings.folds}"
    examples = _write_examples(scratch / "examples", cases, protocol, settings.spacing)
    channels = len(protocol.channels)

    def fit(batch_size: int) -> NestedUNet:
        network = NestedUNet(channels, len(protocol.labels), settings.filters)
        network.window.fit(lesion_voxels(example, channels) for example in examples)
        sampler = PatchSampler(examples, channels, settings.patch, settings.transplants)
        scanners = ScannerAugmentation(
            list(protocol.channels.values()),
            network.window.spread.clone(),
            settings.channel_dropout,
        )
        schedule = Schedule(settings.steps, settings.learning_rate, weight_decay=0.1)
        run_task(
            _SegmentationTask(network, schedule, sampler, scanners, batch_size, seed),
            find_device(device),
            title,
            [WeightAveraging(avg_fn=partial(_moving_average, _AVERAGED * settings.steps))],
            checkpoint=scratch / "training.ckpt",
            devices=settings.devices,
            mixed_precision=True,
        )
        return network

    with seeded(seed):
        network = within_memory(fit, settings.batch_size)
    save_weights(network, folder / "weights.safetensors")
    facts = {
        "largest_volume": max(math.prod(read_volume(one).shape[1:]) for one in examples),
        "trained_on": training_digests(cases),
    }
    write_json(folder / "member.json", facts)


def _write_examples(
    folder: Path, cases: Sequence[Example], protocol: Protocol, spacing: float
) -> list[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    examples = [folder / str(index) for index in range(len(cases))]
    with progress("Preparing the segmenter's examples", len(cases)) as advance:
        for example, case in zip(examples, cases, strict=True):
            channels = list(protocol.channels)
            write_example(example, *case.load(), channels, protocol.written_labels, spacing)
            advance()
    return examples


class _SegmentationTask(Task):
    def __init__(
        self,
        network: NestedUNet,
        schedule: Schedule,
        sampler: PatchSampler,
        scanners: ScannerAugmentation,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(network, schedule)
        self.sampler, self.scanners = sampler, scanners
        self.batch_size, self.seed = batch_size, seed

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.parameters(), self.schedule.learning_rate, self.schedule.weight_decay)

    def draw(self) -> Batch:
        # Seeded by the step, so that a resumed training gets the same patches as an unbroken one.
        torch.manual_seed(hash((self.seed, self.global_step, self.global_rank)))
        images, regions = self.sampler.sample(self.batch_size, self.device)
        return self.scanners(images, regions[:, :1]), regions

    def training_step(self, batch: Batch) -> Tensor:
        images, regions = batch
        return _loss(self.network(images).float().contiguous(), regions)


def _moving_average(steps: float, average: Tensor, weights: Tensor, _: Tensor | int) -> Tensor:
    """An exponential moving average. torch's own cannot be pickled for other GPUs' processes."""
    return average + (weights - average) / max(1, steps)


def _loss(logits: Tensor, regions: Tensor) -> Tensor:
    """Cross-entropy, Dice over the batch, and Dice of each patch that has the region.

    Without the last, a small or faint lesion counts for too little and is missed. The squared
    Dice loss is lowest when a voxel's probability equals the share of it that is in the region.
    """
    predicted = logits.sigmoid()
    together = DiceLoss(squared_pred=True, batch=True, smooth_nr=1, smooth_dr=1)(predicted, regions)
    each = DiceLoss(squared_pred=True, reduction="none")(predicted, regions).flatten()
    present = regions.sum(dim=(2, 3, 4)).flatten() > 1
    dice = (together + (each * present).sum() / present.sum().clamp(min=1)) / 2
    return dice + functional.binary_cross_entropy_with_logits(logits, regions)
