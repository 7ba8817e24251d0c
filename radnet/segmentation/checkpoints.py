"""Other tools' checkpoints, read without running any code in them, and saved as safetensors."""

import itertools
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from radnet.errors import InputError


class _Array:
    """Stands in for a pickled NumPy array, since NumPy's own class would also rebuild objects."""

    def __init__(self, *_: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.values = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")

    def tolist(self) -> Any:
        return self.values.tolist()


def read_checkpoint(path: Path) -> Any:
    """Load only tensors, plain values, and NumPy's numbers and arrays of them."""
    if path.suffix == ".safetensors":
        return load_file(path)
    scalar = np.float64().__reduce__()[0]
    numbers = {type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}
    # The second name is NumPy 1's.
    allowed: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *numbers]
    allowed += [(_Array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    allowed += [(_Array, "numpy.ndarray")]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        OSError,
        IndexError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} is damaged, or holds objects other than tensors and numbers, which could run "
            "code and are not loaded. Copy it again, or save only its weights."
        ) from error


def set_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """Load weights into a network. A shared tensor may be stored under only its first name."""
    weights = {name.removeprefix("module."): value for name, value in weights.items()}
    try:
        missing, unexpected = network.load_state_dict(weights, strict=False)
        wrong = [*unexpected, *(name for name in _own_tensors(network) if name in missing)]
        finding = f"{len(wrong)} names differ, such as {wrong[0]}" if wrong else ""
    except RuntimeError as error:
        finding = str(error).splitlines()[-1].strip().rstrip(".")
    if finding:
        raise InputError(
            f"The weights in {path} do not fit the network that is described with them: "
            f"{finding}. A network that is changed by its own code cannot be used; segment with "
            "its tool, and give the masks in the table."
        )
    network.eval()


def write_weights(network: nn.Module, path: Path) -> None:
    """Save each tensor once. nnU-Net's networks share one under up to four names."""
    own = _own_tensors(network)
    weights = {name: value for name, value in network.state_dict().items() if name in own}
    save_file({name: value.cpu().contiguous() for name, value in weights.items()}, path)


def _own_tensors(network: nn.Module) -> dict[str, Tensor]:
    return dict(itertools.chain(network.named_parameters(), network.named_buffers()))
