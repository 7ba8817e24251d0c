"""Choosing the network, and its spacing, patch and batch, from the cohort and the card's memory.

Only the size and the voxels of the training scans count, and never their masks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from radnet.segmentation.ensemble import Example
from radnet.segmentation.settings import PlannedSettings, UNetSettings, UNetTraining

_PLANNED = ("network", "spacing", "filters", "patch", "batch_size", "steps")
_SMALL_FILTERS, _SMALL_BATCH = (8, 24, 48, 96), 4
_FILTERS = {"segresnet": (32, 64, 128, 256), "dynunet": (32, 64, 128, 256, 320, 320)}
_SMALLEST_PATCH, _LARGEST_PATCH = 32, 128
# Batch normalisation needs several patches. With many, the CPU cannot cut them fast enough.
_SMALLEST_BATCH, _LARGEST_BATCH = 4, 16
# A batch has no more than this share of the cohort's voxels, and a patch no less of a scan's.
_OF_COHORT, _OF_SCAN = 0.1, 1 / 16
# Training's memory for each voxel of a batch and each filter of the first level, in 16 bits.
BYTES_PER_VALUE = 64
# The share of the card for that. Examples take a quarter, and the rest is spare.
_OF_CARD = 0.55
# What a full-size network is planned for on a CPU.
_GIGABYTES_ON_CPU = 4
_SAMPLED_CASES = 40
# Trainings share a card if their batches take under so many bytes, and if they have enough steps
# to repay starting a process.
_SHARING_BYTES, _SHARING_STEPS = 2**30, 1000


@dataclass(frozen=True)
class CohortSize:
    cases: int
    # Medians: of the volume that is not blank, and of the shortest edge of the images' own voxels.
    volume_mm3: float
    voxel_mm: float

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        from radnet.segmentation.unet.volumes import imaged_box

        sizes = []
        for example in examples[:_SAMPLED_CASES]:
            scan, _ = example.load()
            imaged = scan.grid.cropped(imaged_box(scan))
            # Nothing finer than the working grid reaches a network.
            finest = max(min(scan.user_grid.spacing), scan.grid.spacing[0])
            sizes.append((math.prod(imaged.shape) * math.prod(imaged.spacing), finest))
        return cls(len(examples), *np.median(sizes, axis=0).tolist())


def plan(
    settings: UNetSettings, examples: Sequence[Example], gigabytes: float | None
) -> PlannedSettings:
    """The settings with a value for each `auto`. `gigabytes` is the card's, or None on a CPU."""
    preset, network = settings.preset, settings.network
    if network == "auto":
        network = "unet" if gigabytes is None or settings.is_for_small_unet else "segresnet"
    if network == "unet":
        chosen: dict[str, Any] = {"filters": _SMALL_FILTERS, "batch_size": _SMALL_BATCH}
        chosen |= {"spacing": preset.spacing, "patch": preset.patch, "steps": preset.steps}
    else:
        memory = gigabytes or _GIGABYTES_ON_CPU
        chosen = full_size(network, settings, CohortSize.of(examples), memory)
    given = {one.name: getattr(settings, one.name) for one in fields(PlannedSettings)}
    chosen["network"] = network
    return PlannedSettings(**given | {k: one for k, one in chosen.items() if given[k] == "auto"})


def full_size(
    network: str, settings: UNetSettings, cohort: CohortSize, gigabytes: float
) -> dict[str, Any]:
    """The finest voxels and the largest patch that suit the scans and fit the memory."""
    filters = _FILTERS[network] if settings.filters == "auto" else settings.filters
    room = _OF_CARD * gigabytes * 2**30 / (BYTES_PER_VALUE * filters[0])
    spacing = round(cohort.voxel_mm, 2) if settings.spacing == "auto" else settings.spacing
    if (patch := settings.patch) == "auto":
        fewest = _SMALLEST_BATCH if settings.batch_size == "auto" else settings.batch_size
        step = 16 if settings.filters == "auto" else max(16, 2 ** (len(filters) - 1))
        fits = int(math.cbrt(room / fewest) / step)
        suits = round(math.cbrt(cohort.volume_mm3) / spacing / step)
        patch = min(max(step * min(fits, suits), _SMALLEST_PATCH), _LARGEST_PATCH)
    coarse = math.cbrt(_OF_SCAN * cohort.volume_mm3) / patch
    if settings.spacing == "auto" and coarse > spacing:
        spacing = math.ceil(4 * coarse) / 4
    if settings.filters == "auto":
        # The deepest level is at least four voxels across.
        levels = sum(patch % 2**n == 0 and patch >= 4 * 2**n for n in range(len(filters)))
        filters = filters[: max(3, levels)]
    of_cohort = _OF_COHORT * cohort.cases * cohort.volume_mm3 / spacing**3
    wanted = int(min(of_cohort, _SMALLEST_BATCH * _LARGEST_PATCH**3) / patch**3)
    batch = min(max(wanted, _SMALLEST_BATCH), _LARGEST_BATCH, int(room / patch**3))
    return {
        "spacing": spacing,
        "filters": filters,
        "patch": patch,
        "batch_size": max(2, batch),
        "steps": settings.preset.full_size_steps,
    }


def shares_card(settings: UNetTraining) -> bool:
    """Whether the folds train side by side on one card, which each alone would leave idle."""
    values = settings.batch_size * settings.patch**3 * settings.filters[0]
    return BYTES_PER_VALUE * values <= _SHARING_BYTES and settings.steps >= _SHARING_STEPS


def as_overrides(settings: PlannedSettings) -> str:
    """The plan, as it would be set by hand."""
    values = {key: getattr(settings, key) for key in _PLANNED}
    values["filters"] = f"[{','.join(map(str, settings.filters))}]"
    return " ".join(f"segmenter.{key}={value}" for key, value in values.items())
