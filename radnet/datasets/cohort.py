"""The synthetic cohort: heads with a tumour, in two MRI contrasts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage
from scipy.special import expit

from radnet.arrays import FloatArray, IntArray
from radnet.datasets import COHORT, NEW_PATIENTS, DemoSettings
from radnet.execution.console import progress
from radnet.files import write_csv

_NEW_COUNT = 4
_SHAPE = (56, 72, 60)
_SPACING = 2.5
AIR, SCALP, SKULL, GREY, WHITE, FLUID, OEDEMA, NECROSIS, SOLID, ENHANCING = range(10)
_BRIGHTNESS = {
    "t1c": np.array([0, 1.2, 0.25, 0.8, 1.0, 0.3, 0.8, 0.45, 0.62, 1.75]),
    "flair": np.array([0, 1.0, 0.25, 1.0, 0.85, 0.25, 1.75, 1.05, 1.3, 1.4]),
}
_LABEL = np.array([0, 0, 0, 0, 0, 0, 2, 1, 1, 4], np.uint8)


def write_demo(folder: Path, settings: DemoSettings) -> None:
    """Write the cohort, and a few more patients who have neither mask nor outcome."""
    count = settings.patients
    new = folder / NEW_PATIENTS
    with progress("Generating synthetic patients", count + _NEW_COUNT) as advance:
        rows = []
        for index in range(count + _NEW_COUNT):
            labelled = index < count
            rows.append(_write_patient(folder if labelled else new, index, settings.seed, labelled))
            advance()
    write_csv(folder / COHORT, pd.DataFrame(rows[:count]))
    write_csv(new / COHORT, pd.DataFrame(rows[count:]))


def _write_patient(folder: Path, index: int, seed: int, labelled: bool) -> dict[str, object]:
    random = np.random.default_rng([seed, index])
    case_id, site = f"synthetic-{index + 1:03}", list(SITES)[index % len(SITES)]
    aggression, age = random.normal(), int(np.clip(random.normal(55, 12), 20, 88))
    row: dict[str, object] = {"case_id": case_id, "site": site, "age": age}
    row["sex"] = random.choice(["female", "male"])
    # The outcome depends on aggression, which the images show, a little on age, and not on sex.
    risk = 2.5 * aggression + 0.03 * (age - 55) + random.logistic()
    images = _synthetic_head(aggression, SITES[site], random)
    if labelled:
        row["grade"] = "high" if risk > 0 else "low"
        row |= _follow_up(aggression + 0.03 * (age - 55), random)
    else:
        del images["mask"]
    (folder / case_id).mkdir(parents=True)
    for name, image in images.items():
        row[name] = path = f"{case_id}/{name}.nii.gz"
        sitk.WriteImage(image, folder / path)
    return row


def _follow_up(log_hazard: float, random: np.random.Generator) -> dict[str, int]:
    """Weibull times to death, of which about a third are censored."""
    death = 700 * (random.exponential() / np.exp(log_hazard)) ** (1 / 1.3)
    end = random.uniform(200, 1800)
    return {"os_days": int(np.ceil(min(death, end))), "dead": int(death <= end)}


@dataclass(frozen=True)
class Scanner:
    gain: float
    noise: float
    bias: float
    blur: float


SITES = {
    "synthetic site A": Scanner(gain=400, noise=0.04, bias=0.03, blur=0.4),
    "synthetic site B": Scanner(gain=1100, noise=0.07, bias=0.08, blur=0.4),
    "synthetic site C": Scanner(gain=150, noise=0.05, bias=0.05, blur=0.6),
}


def _synthetic_head(
    aggression: float, scanner: Scanner, random: np.random.Generator
) -> dict[str, sitk.Image]:
    """A more aggressive tumour has more enhancement, more necrosis and a coarser texture."""
    tissues = _tissues(aggression, random)
    heterogeneity = np.where(tissues >= NECROSIS, 0.03 + 0.14 * expit(aggression), 0.03)
    arrays: dict[str, np.ndarray] = {}
    for channel, brightness in _BRIGHTNESS.items():
        signal = brightness[tissues] * (1 + heterogeneity * _field(2, random))
        signal = ndimage.gaussian_filter(signal, scanner.blur)
        signal *= 1 + scanner.bias * _field(24, random)
        signal += scanner.noise * random.standard_normal(_SHAPE)
        arrays[channel] = (np.abs(signal) * scanner.gain * (tissues != AIR)).astype(np.int16)
    arrays["mask"] = _LABEL[tissues]
    images = {name: sitk.GetImageFromArray(array) for name, array in arrays.items()}
    for image in images.values():
        image.SetSpacing([_SPACING] * 3)
    return images


def _tissues(aggression: float, random: np.random.Generator) -> IntArray:
    head = _radius(np.zeros(3), np.array([62, 82, 68]) * random.uniform(0.93, 1.03))
    tissues = np.select(
        [head > 1, head > 0.94, head > 0.88, head + 0.05 * _field(3, random) > 0.76],
        [AIR, SCALP, SKULL, GREY],
        WHITE,
    )
    for side in (-8, 8):
        tissues[_radius(np.array([4, 0, side]), np.array([9, 24, 5])) < 1] = FLUID
    centre = random.uniform(-1, 1, 3) * (16, 30, 8) + np.array([0, 0, random.choice([-22, 22])])
    size = random.uniform(19, 27) * random.uniform(0.85, 1.15, 3)
    depth = _radius(centre, size) * (1 + 0.1 * _field(5, random)) + (head > 0.87)
    core = random.uniform(0.55, 0.75)
    tissues[depth < 1] = OEDEMA
    tissues[depth < core] = SOLID
    if aggression > -1:
        tissues[(depth < core) & (_field(4, random) < aggression)] = ENHANCING
    tissues[depth < core * np.clip(0.3 + 0.25 * aggression, 0, 0.65)] = NECROSIS
    return tissues


def _radius(centre: FloatArray, half_axes: FloatArray) -> FloatArray:
    """Each voxel's radius in an ellipsoid: 1 on its surface. Arguments are in mm."""
    axes = np.ix_(*((np.arange(size) - size / 2) * _SPACING for size in _SHAPE))
    return np.sqrt(sum(((x - c) / h) ** 2 for x, c, h in zip(axes, centre, half_axes, strict=True)))


def _field(scale: int, random: np.random.Generator) -> FloatArray:
    """Smooth noise of unit variance that varies over about `scale` voxels."""
    field = random.standard_normal([size // scale + 2 for size in _SHAPE])
    for axis, size in enumerate(_SHAPE):
        knots = np.arange(field.shape[axis])
        weights = np.exp(-2 * (np.arange(size)[:, None] / scale - knots) ** 2)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    return field
