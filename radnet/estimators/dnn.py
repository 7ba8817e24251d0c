"""`model=dnn`: a few small networks on the table, each with its own CNN if there are images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from annotated_types import Ge, Interval
from torch import Tensor

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.cnn import (
    batches,
    batches_per_epoch,
    load_each,
    new_cnn,
    one_thread,
    rescale,
    truth_tensor,
)
from radnet.estimators.learners import Learner
from radnet.estimators.learners.base import EVERY_TASK
from radnet.estimators.preprocessing.balance import class_weights, resample
from radnet.estimators.preprocessing.selection import emphasise
from radnet.estimators.rows import Rows
from radnet.estimators.settings import Count, Folds, ModelSettings, Positive, Step
from radnet.files import read_json, write_json
from radnet.networks.cnn import LesionCnn
from radnet.networks.joint import Committee, JointNetwork
from radnet.networks.runtime import find_device, save_weights, seeded
from radnet.registry import parse


@dataclass(frozen=True)
class DnnSettings:
    seeds: Folds
    hidden: Count
    dropout: Annotated[float, Interval(ge=0, lt=1)]
    penalty: Annotated[float, Ge(0)]
    emphasis: float
    epochs: Count
    learning_rate: Positive


class Dnn(Learner):
    """An ensemble of networks, each stopped early on another fold of the training patients.

    Its inputs are the table's columns, then each network's embedding of the crop.
    """

    name, tasks, is_network = "dnn", EVERY_TASK, True
    # With one output: each training row's, from the network that only stopped early on it.
    held_out_logits: FloatArray

    def __init__(self, step: Step, settings: ModelSettings, device: str) -> None:
        super().__init__(step, settings, device)
        self.own = parse(DnnSettings, step.params, "model.")
        self.networks: list[JointNetwork] = []

    @one_thread()
    def fit(self, rows: Rows) -> None:
        balance = self.settings.balance
        if rows.crops is not None and balance.name not in ("none", "weights"):
            raise InputError(
                f"balance={balance.name} works on table rows, and model=dnn also trains on "
                "images. Use balance=weights, or deep=none."
            )
        self.networks, self.held_out_logits, loss = self._fit_all(rows)
        if rows.crops is None or not rows.inputs.shape[1]:
            return
        table_only, logits, without = self._fit_all(replace(rows, crops=None))
        if without <= loss:
            # The CNNs are kept, so that the model has the same inputs either way.
            for network, other in zip(self.networks, table_only, strict=True):
                network.ignore_cnn(other)
            self.held_out_logits = logits

    def _fit_all(self, rows: Rows) -> tuple[list[JointNetwork], FloatArray, float]:
        """A network for each fold, with the logits and the mean loss of the held-out rows."""
        networks, losses, logits = [], [], np.empty((len(rows.truth), rows.outcome.outputs))
        with seeded(rows.seed):
            for fit_on, held in rows.splits(self.own.seeds):
                network, loss = self._fit_one(rows, fit_on, held)
                networks.append(network)
                losses.append(loss)
                if rows.outcome.recalibrated:
                    logits[held] = _rescaled(network, rows, fit_on)[held]
        return networks, logits, float(np.mean(losses))

    def _fit_one(self, rows: Rows, fit_on: IntArray, held: IntArray) -> tuple[JointNetwork, float]:
        from radnet.networks.training import Schedule, fit_network

        settings, balance = self.own, self.settings.balance
        # A table's network is tiny. On the CPU, its folds can use every worker.
        device = find_device("cpu" if rows.crops is None else self.device)
        table, truth = resample(balance, rows.inputs[fit_on], rows.truth[fit_on], rows.seed)
        network = self._new(table.shape[1], rows.crops is not None)
        # Were the held rows to help weigh the columns, they could no longer show overfitting.
        factors = emphasise(rows.take(fit_on), settings.emphasis)
        network.start_from(table, rows.outcome.prior(truth), factors)
        crops, held_out = None, [rows.inputs[held].astype(np.float32)]
        if rows.crops is not None and network.cnn is not None:
            crops = rows.crops[fit_on]
            network.cnn.fit_window(crops)
            held_out.append(rows.crops[held].astype(np.float32))
        weights = None
        if balance.name == "weights":
            weights = torch.tensor(class_weights(truth), dtype=torch.float32, device=device)

        def loss(y: Tensor, columns: Tensor, *crop: Tensor) -> Tensor:
            embedding = network.embed(columns, *crop)
            total = rows.outcome.loss(network(columns, embedding), y, weights)
            if not network.training:
                return total
            if network.cnn is not None:
                # The table is fitted long before the CNN, which would then get no gradient
                # without a loss of its own.
                total = total + rows.outcome.loss(network.cnn.classify(embedding), y, weights)
            return total + settings.penalty / len(truth) * network.squared_weights()

        per_epoch = batches_per_epoch(len(truth))
        checked = truth_tensor(rows.truth[held]), *map(torch.from_numpy, held_out)
        best = fit_network(
            network,
            batches(device, truth, table, network.cnn, crops),
            loss,
            Schedule(settings.epochs * per_epoch, settings.learning_rate, weight_decay=0.1),
            device,
            "Training the network",
            held_out=(tuple(part.to(device) for part in checked), per_epoch),
            mixed_precision=network.cnn is not None and device.type == "cuda",
        )
        return network, best

    def _new(self, columns: int, with_cnn: bool) -> JointNetwork:
        cnn = new_cnn(self.settings) if with_cnn else None
        classes = self.settings.outcome.outputs
        return JointNetwork(columns, cnn, classes, self.own.hidden, self.own.dropout)

    @property
    def cnns(self) -> list[LesionCnn]:
        return [network.cnn for network in self.networks if network.cnn]

    @one_thread()
    def columns(self, crops: FloatArray) -> FloatArray:
        return torch.cat([cnn.embeddings(crops) for cnn in self.cnns], dim=1).double().numpy()

    def as_module(self) -> Committee:
        return Committee(self.networks)

    @one_thread()
    @torch.inference_mode()
    def logits(self, inputs: FloatArray) -> FloatArray:
        return self.as_module()(torch.tensor(inputs, dtype=torch.float32)).double().numpy()

    def save(self, folder: Path) -> None:
        first = self.networks[0]
        write_json(folder / "dnn.json", {"columns": first.columns, "with_cnn": bool(first.cnn)})
        for index, network in enumerate(self.networks):
            save_weights(network, folder / f"dnn{index}.safetensors")

    def load(self, folder: Path, trusted: Sequence[type | str]) -> None:
        shape = read_json(folder / "dnn.json")
        self.networks = load_each(folder, "dnn", lambda: self._new(**shape))


def _rescaled(network: JointNetwork, rows: Rows, fit_on: IntArray) -> FloatArray:
    """Put a network on the scale that all share, and return its logits of every row."""
    table = torch.tensor(rows.inputs, dtype=torch.float32)
    with torch.inference_mode():
        cnn, crops = network.cnn, rows.crops
        embedding = table[:, :0] if cnn is None or crops is None else cnn.embeddings(crops)
        logits = network(table, embedding).double().numpy()
    slope, intercept = rows.outcome.rescaling(rows.truth[fit_on], logits[fit_on])
    rescale([network.linear, network.output], slope, intercept)
    return slope * logits + intercept
