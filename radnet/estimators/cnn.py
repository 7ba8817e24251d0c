"""The CNN as a cross-fitted score, which any classifier can take as a column."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.split import patient_folds
from radnet.estimators.preprocessing.groups import kept_crop_channels
from radnet.estimators.rows import patient_splits
from radnet.estimators.settings import ModelSettings
from radnet.networks.cnn import LesionCnn
from radnet.networks.runtime import find_device, load_weights, save_weights, seeded

_BATCH = 32
# So that a small cohort still gets enough steps.
_FEWEST_BATCHES_PER_EPOCH = 4
# torch's generator and its number of threads belong to the process.
_IN_USE = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, since a trained network depends on the order of its sums."""
    with _IN_USE:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class CrossFittedCnn:
    """One CNN for each fold, whose log-odds become a column for another classifier.

    A training case is scored by the network that did not see its patient, and a new case by the
    mean of all. Scores can be mixed across networks; embeddings cannot, since their axes differ.
    """

    def __init__(self, model: ModelSettings) -> None:
        assert model.cnn is not None
        self.model, self.settings = model, model.cnn
        self.networks: list[LesionCnn] = []

    def fit(
        self, crops: FloatArray, truth: np.ndarray, patients: np.ndarray, device: str
    ) -> FloatArray:
        """Returns the out-of-fold columns of the training cases."""
        splits = patient_splits(
            self.model.outcome, patients, truth, self.settings.folds, self.model.seed
        )
        return self.fit_splits(crops, truth, splits, device)

    @one_thread()
    def fit_splits(
        self,
        crops: FloatArray,
        truth: np.ndarray,
        splits: Sequence[tuple[IntArray, IntArray]],
        device: str,
    ) -> FloatArray:
        logits = np.empty((len(truth), self.model.outcome.outputs))
        truth = self.model.outcome.standardised(truth)
        with seeded(self.model.seed):
            for fit_on, held in splits:
                self.networks.append(self._fit_one(crops[fit_on], truth[fit_on], device))
                logits[held] = self.networks[-1].logits(crops[held])
        return _log_odds(logits)

    def _fit_one(self, crops: FloatArray, truth: np.ndarray, device: str) -> LesionCnn:
        from radnet.networks.muon import Muon
        from radnet.networks.training import Schedule, fit_network

        cnn, place, outcome = new_cnn(self.model), find_device(device), self.model.outcome
        cnn.fit_window(crops)

        def loss(truth: Tensor, crops: Tensor) -> Tensor:
            inputs = cnn.inputs(crops)
            if (mixable := outcome.mixable(truth)) is not None:
                inputs, truth = _mixup(inputs, mixable)
            return outcome.loss(cnn.classify(cnn.encode(inputs)), truth)

        steps = self.settings.epochs * batches_per_epoch(len(truth))
        # On a CPU, bfloat16 convolutions can give wrong gradients where a map has one voxel.
        safe_on_cpu = self.settings.network == "small" and self.settings.crop_voxels >= 32
        fit_network(
            cnn,
            batches(place, truth, None, cnn, crops),
            loss,
            Schedule(steps, self.settings.learning_rate, weight_decay=0.1),
            place,
            "Training the CNN",
            optimizer=Muon,
            mixed_precision=place.type == "cuda" or safe_on_cpu,
        )
        if outcome.recalibrated:
            rescale([cnn.classify], *outcome.rescaling(truth, cnn.logits(crops)))
        return cnn

    @one_thread()
    def columns(self, crops: FloatArray) -> FloatArray:
        return _log_odds(np.mean([network.logits(crops) for network in self.networks], axis=0))

    def save(self, folder: Path) -> None:
        for fold, network in enumerate(self.networks):
            save_weights(network, folder / f"cnn{fold}.safetensors")

    def load(self, folder: Path) -> None:
        self.networks = load_each(folder, "cnn", lambda: new_cnn(self.model))


class NestedScores:
    """The CNN's columns for an inner fold, from networks that saw none of its held-out patients.

    The whole training set's out-of-fold columns will not do. Those of the rows to fit on come from
    networks that learned the held-out rows' outcomes, which makes the inner score optimistic.
    """

    def __init__(
        self,
        crops: FloatArray,
        truth: np.ndarray,
        patients: np.ndarray,
        model: ModelSettings,
        device: str,
    ) -> None:
        self.crops, self.truth, self.patients = crops, truth, patients
        self.model, self.device = model, device
        self._found: dict[bytes, tuple[FloatArray, FloatArray]] = {}

    def __call__(self, fit_on: IntArray, held: IntArray) -> tuple[FloatArray, FloatArray]:
        if (key := held.tobytes()) not in self._found:
            cnn, truth = CrossFittedCnn(self.model), self.truth[fit_on]
            # Unlike `patient_splits`, this allows for a class with one patient left.
            folds = patient_folds(
                self.patients[fit_on],
                self.model.outcome.groups(truth),
                cnn.settings.folds,
                self.model.seed,
            )
            splits = [
                (np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)
            ]
            scores = cnn.fit_splits(self.crops[fit_on], truth, splits, self.device)
            self._found[key] = scores, cnn.columns(self.crops[held])
        return self._found[key]


def load_each(folder: Path, stem: str, build: Callable[[], nn.Module]) -> list:
    networks: list[nn.Module] = []
    while (path := folder / f"{stem}{len(networks)}.safetensors").exists():
        networks.append(build())
        load_weights(networks[-1], path)
    return networks


def new_cnn(model: ModelSettings) -> LesionCnn:
    cnn = model.cnn
    assert cnn is not None
    images, masks = kept_crop_channels(model.groups, model.layout)
    visible = -1 if cnn.margin_mm else masks[0]
    shape = cnn.network, cnn.dimensions, cnn.filters, cnn.crop_voxels
    return LesionCnn(images, masks, visible, model.outcome.outputs, *shape)


@torch.no_grad()
def rescale(layers: Sequence[nn.Linear], slope: float, intercept: float) -> None:
    """Change a network's output, which is the sum of these layers'. Only the first has a bias."""
    for layer in layers:
        layer.weight.mul_(slope)
    layers[0].bias.mul_(slope).add_(intercept)


def truth_tensor(truth: np.ndarray) -> Tensor:
    """Numbers in double precision, which keeps close times apart."""
    return torch.from_numpy(truth.astype(float if truth.dtype.kind == "f" else np.int64))


def _mixup(*parts: Tensor) -> list[Tensor]:
    """Blend each row with the one before (Zhang et al. 2018), by a share from Beta(1/2, 1/2)."""
    share = (math.pi / 2 * torch.rand(len(parts[0]), device=parts[0].device)).sin().square()
    return [part.lerp(part.roll(1, 0), share.view(-1, *[1] * (part.ndim - 1))) for part in parts]


def _log_odds(logits: FloatArray) -> FloatArray:
    """The log-odds of each other class against the first, or the one output."""
    return logits[:, 1:] - logits[:, :1] if logits.shape[1] > 1 else logits


def batches_per_epoch(cases: int) -> int:
    return max(math.ceil(cases / _BATCH), _FEWEST_BATCHES_PER_EPOCH)


def batches(
    device: torch.device,
    truth: np.ndarray,
    table: FloatArray | None,
    cnn: LesionCnn | None,
    crops: FloatArray | None,
) -> Callable[[], tuple[Tensor, ...]]:
    """A function that samples a batch on the device: the outcomes, the columns and the crops."""
    takers: list[Callable[[Tensor], Tensor]] = [truth_tensor(truth).to(device).__getitem__]
    if table is not None:
        takers.append(torch.from_numpy(table).float().to(device).__getitem__)
    if cnn is not None and crops is not None:
        takers.append(cnn.sampler(torch.from_numpy(crops).to(device)))

    def draw() -> tuple[Tensor, ...]:
        rows = torch.randperm(len(truth), device=device)[:_BATCH]
        return tuple(take(rows) for take in takers)

    return draw
