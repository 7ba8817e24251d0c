"""Training one of the segmenter's networks."""

import math
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional

from radnet.cohort.protocol import Protocol
from radnet.execution.console import progress
from radnet.files import write_json
from radnet.networks.muon import Muon
from radnet.networks.runtime import (
    find_device,
    free_gpu_memory,
    save_weights,
    seeded,
    within_memory,
)
from radnet.networks.segmentation import SegmentationNetwork
from radnet.networks.training import Batch, MovingAverage, Schedule, Task, run_task
from radnet.networks.unet import NestedUNet
from radnet.segmentation.ensemble import Example, training_digests
from radnet.segmentation.settings import UNetTraining
from radnet.segmentation.unet.planning import shares_card
from radnet.segmentation.unet.prediction import new_network
from radnet.segmentation.unet.stored import FACTS, WEIGHTS, StoredUNet, largest_volume
from radnet.segmentation.unet.training.augmentation import ScannerAugmentation
from radnet.segmentation.unet.training.examples import StoredExample, close_examples, write_example
from radnet.segmentation.unet.training.patches import PatchSampler
from radnet.segmentation.unet.training.transfer import copy_weights, mix_with_start
from radnet.segmentation.unet.training.warps import Warper

# The weights that are kept are a moving average over about this share of the steps.
_AVERAGED = 0.03
_FINE_WEIGHT = 0.5
# In a patch that lacks a region: the weight of false voxels, and how many of them cost half of it.
_FALSE_WEIGHT, _FALSE_VOXELS = 0.6, 30


def fit_member(
    folder: Path,
    scratch: Path,
    cases: Sequence[Example],
    protocol: Protocol,
    settings: UNetTraining,
    fold: int,
    device: str,
    start: StoredUNet | None = None,
    threads: int = 1,
) -> None:
    """Train one fold's network into `folder`, resuming from any checkpoint in `scratch`.

    So many `threads` prepare the examples.
    """
    seed = settings.seed * settings.folds + fold
    title = f"Training the segmenter, fold {fold + 1} of {settings.folds}"
    examples = _write_examples(scratch / "examples", cases, protocol, settings, threads)
    channels = len(protocol.channels)

    def fit(batch_size: int) -> tuple[SegmentationNetwork, int]:
        network = new_network(channels, len(protocol.labels), settings)
        network.window.fit(example.lesion_voxels(channels) for example in examples)
        if start:
            copy_weights(start, fold, network, protocol)
        run_task(
            _SegmentationTask(network, examples, protocol, settings, batch_size, seed),
            find_device(device),
            title,
            [MovingAverage(_AVERAGED * settings.steps)],
            checkpoint=scratch / "training.ckpt",
            devices=settings.devices,
            mixed_precision=True,
        )
        return network, batch_size

    with seeded(seed):
        network, batch_size = within_memory(fit, settings.batch_size)
    free_gpu_memory()
    if start and tuple(protocol.labels) == start.config.tissues:
        mix_with_start(start, fold, network, protocol, len(cases))
    save_weights(network, folder / WEIGHTS)
    # A whole chest is searched, so it does not count towards the size of scan that is segmented.
    sized = [one for one in examples if not one.is_chest] or examples
    volumes, seen = [math.prod(one.volume().shape[1:]) for one in sized], training_digests(cases)
    if start:
        ratio = start.config.settings.spacing / settings.spacing
        volumes.append(round(largest_volume(start.member(fold)) * ratio**3))
        seen = sorted({*seen, *start.member(fold).trained_on})
    facts = {"largest_volume": max(volumes), "batch_size": batch_size, "trained_on": seen}
    write_json(folder / FACTS, facts)
    close_examples()


def _write_examples(
    folder: Path, cases: Sequence[Example], protocol: Protocol, settings: UNetTraining, threads: int
) -> list[StoredExample]:
    close_examples()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def write(index: int) -> StoredExample:
        return write_example(folder / str(index), *cases[index].load(), protocol, settings)

    examples = []
    with (
        progress("Preparing the segmenter's examples", len(cases)) as advance,
        ThreadPoolExecutor(threads) as pool,
    ):
        for example in (pool.map if threads > 1 else map)(write, range(len(cases))):
            examples.append(example)
            advance()
    return examples


class _SegmentationTask(Task):
    network: SegmentationNetwork

    def __init__(
        self,
        network: SegmentationNetwork,
        examples: Sequence[StoredExample],
        protocol: Protocol,
        settings: UNetTraining,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(
            network, Schedule(settings.steps, settings.learning_rate, weight_decay=0.1)
        )
        self.examples, self.regions, self.settings = examples, len(protocol.labels), settings
        self.batch_size, self.seed = batch_size, seed
        self.scanners = ScannerAugmentation(
            list(protocol.channels.values()),
            list(protocol.channels).index(protocol.reference),
            network.window.spread.clone(),
            settings.channel_dropout,
        )

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.parameters(), self.schedule.learning_rate, self.schedule.weight_decay)

    def on_train_start(self) -> None:
        warper = Warper(self.settings.patch, self.device, shares_card(self.settings))
        self.sampler = PatchSampler(self.examples, self.regions, self.settings, warper)

    def draw(self) -> Batch:
        # Seeded by the step, so that a resumed training gets the same patches as an unbroken one.
        torch.manual_seed(hash((self.seed, self.global_step, self.global_rank)))
        sample, seed = self.sampler.sample(self.batch_size), int(torch.randint(2**62, ()))
        batch = self.scanners(sample.patches, seed), sample.patches.regions
        if sample.fine is None:
            return batch
        self.boxes = sample.boxes
        return *batch, self.scanners(sample.fine, seed, zoom=2), sample.fine.regions

    def training_step(self, batch: Batch) -> Tensor:
        images, regions, *fine = batch
        outputs = self.network(images)
        loss = _loss(self.network.logits(outputs).contiguous(), regions)
        if fine:
            assert isinstance(self.network, NestedUNet)
            parts = [one[:, *box] for one, box in zip(outputs, self.boxes, strict=True)]
            refined = self.network.refined(torch.stack(parts), fine[0])
            loss += _FINE_WEIGHT * _loss(refined.contiguous(), fine[1])
        return loss


def _loss(logits: Tensor, regions: Tensor) -> Tensor:
    """Cross-entropy, Dice over the batch, and Dice of each patch.

    Without the last, a small or faint lesion counts for too little and is missed, and so does a
    small false one. The squared Dice loss is lowest when a voxel's probability equals the share of
    it that is in the region.
    """
    predicted = logits.sigmoid()
    together = DiceLoss(squared_pred=True, batch=True, smooth_nr=1, smooth_dr=1)(predicted, regions)
    each = DiceLoss(squared_pred=True, reduction="none")(predicted, regions).flatten()
    present = regions.sum(dim=(2, 3, 4)).flatten() > 1
    false = (predicted * (regions == 0)).square().sum(dim=(2, 3, 4)).flatten()
    each = each.where(present, _FALSE_WEIGHT * false / (false + _FALSE_VOXELS))
    dice = (together + each.sum() / present.sum().clamp(min=len(each) / 4)) / 2
    return dice + functional.binary_cross_entropy_with_logits(logits, regions)
