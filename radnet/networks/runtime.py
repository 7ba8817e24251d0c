"""Devices, seeds and stored weights."""

import gc
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from radnet.errors import InputError
from radnet.execution.console import console
from radnet.execution.devices import own_card

_CARD_ORDER = "CUDA_DEVICE_ORDER"
# From cuBLAS and CUDA itself, or from another GPU's process, it arrives as another class of error.
_NO_MEMORY = re.compile(r"OutOfMemoryError|CUDA error: out of memory|_STATUS_\w*ALLOC\w*_FAILED")


def find_device(name: str) -> torch.device:
    """The device for this process's work, under the `device` setting."""
    card = own_card(name)
    return torch.device(card.device if card else "cpu")


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """The tensor on the device. Unlike `to`, this does not wait for a GPU's earlier work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def confined_to(device: torch.device) -> Iterator[None]:
    """For a training: on a GPU cuDNN repeats its results, and on a CPU CUDA is not started.

    Wherever a GPU is available, Lightning reads its generator and torch's optimisers its stream.
    """
    available, cudnn = torch.cuda.is_available, torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    order = os.environ.get(_CARD_ORDER)
    if device.type == "cpu":
        torch.cuda.is_available = lambda: False
    try:
        yield
    finally:
        torch.cuda.is_available, (cudnn.deterministic, cudnn.benchmark) = available, before
        # Lightning sets it, and later workers would then number the cards in another order.
        os.environ.pop(_CARD_ORDER, None)
        os.environ.update({_CARD_ORDER: order} if order else {})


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


def within_memory[T](run: Callable[[int], T], batch: int) -> T:
    """`run(batch)`, with the batch halved for as long as the GPU runs out of memory."""
    while True:
        try:
            return run(batch)
        except Exception as error:
            if not (isinstance(error, torch.OutOfMemoryError) or _NO_MEMORY.search(str(error))):
                raise
            if batch == 1:
                raise InputError(
                    "The GPU has too little free memory even for a batch of one. Free it, lower "
                    "segmenter.patch or segmenter.filters, or use device=cpu."
                ) from error
        batch //= 2
        console.print(f"The GPU ran out of memory. Going on with batches of {batch}.")
        free_gpu_memory()


def free_gpu_memory() -> None:
    if torch.cuda.is_initialized():
        # A Lightning trainer and its module refer to each other.
        gc.collect()
        torch.cuda.empty_cache()


def save_weights(network: nn.Module, path: Path) -> None:
    weights = network.state_dict()
    save_file({name: value.cpu().contiguous().clone() for name, value in weights.items()}, path)


def load_weights(network: nn.Module, path: Path) -> None:
    network.load_state_dict(load_file(path))
    network.eval()
