"""Devices, seeds and stored weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from radnet.errors import InputError
from radnet.execution.console import console

T = TypeVar("T")


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device={name}, but torch sees {torch.cuda.device_count()} GPUs. Use device=auto."
        )
    return device


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and numpy's global generator that Captum uses, for one block only."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def within_memory(run: Callable[[int], T], batch: int) -> T:
    """`run(batch)`, with the batch halved for as long as the GPU runs out of memory."""
    while True:
        try:
            return run(batch)
        except torch.OutOfMemoryError as error:
            if batch == 1:
                raise InputError(
                    "The GPU has too little free memory even for a batch of one. Free it, lower "
                    "segmenter.patch or segmenter.filters, or use device=cpu."
                ) from error
        batch //= 2
        console.print(f"The GPU ran out of memory. Going on with batches of {batch}.")
        torch.cuda.empty_cache()


def save_weights(network: nn.Module, path: Path) -> None:
    weights = network.state_dict()
    save_file({name: value.cpu().contiguous().clone() for name, value in weights.items()}, path)


def load_weights(network: nn.Module, path: Path) -> None:
    network.load_state_dict(load_file(path))
    network.eval()
