"""A pretend GPU, for machines that have none.

Every tensor stays in the CPU's memory, and its storage is tagged with the device that was asked
for. What CUDA refuses is refused here too, and what makes the CPU wait for the card is recorded.

    with pretend_gpu() as gpu:
        train(device="cuda")
    assert gpu.operations and not any(gpu.steps[1:])

It holds for one thread of one process, so use workers=1. It says nothing of speed or memory.
"""

import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
# The CPU needs the result, or its size.
_WAITING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__"),
    *("__format__", "__repr__", "equal", "allclose", "nonzero", "argwhere", "masked_select"),
    *("unique", "unique_consecutive", "bincount", "linalg_inv", "linalg_svd", "linalg_eigh"),
}
# These take their values from the CPU.
_FROM_VALUES = {"tensor", "as_tensor", "asarray", "new_tensor"}
# Only the first tensor's device matters to these.
_ONE_DEVICE = {
    *("view_as", "expand_as", "reshape_as", "new_tensor", "__deepcopy__", "grad", "backward"),
    *("data", "_has_compatible_shallow_copy_type"),
}


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        # Whether a real card would now hold a CUDA context, and the index that "cuda" means.
        self.started, self.current = False, 0
        # How many tensors were computed on the cards, and on which.
        self.operations, self.used = 0, set()
        # Each wait, as its operation and line. `steps` has those between one backward pass and
        # the next, so the first also holds all that came before training.
        self.synchronisations, self.steps, self._counted = [], [], 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = getattr(func.__self__, "__name__", "")
            if name in ("device", "is_cuda", "is_cpu"):
                device = device_of(args[0])
                return {"device": device, "is_cuda": device != CPU, "is_cpu": device == CPU}[name]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name == "pin_memory":
            self.started = True
            return args[0].clone()
        tensors = list(_tensors((args, kwargs)))
        device = self._device(name, args, kwargs, tensors)
        if (asked := kwargs.get("device")) is not None:
            device, kwargs["device"] = self._indexed(asked), CPU
        if name in _FROM_VALUES and device != next(map(device_of, _tensors(args[-1:])), CPU):
            self._wait(name)
            return self._tagged(func(*args, **kwargs).clone(), device)
        if device == CPU:
            return func(*args, **kwargs)
        self._check(name, args, kwargs)
        with _as_cuda_autocast():
            result = func(*args, **kwargs)
        return result if name == "data" else self._tagged(result, device)

    def _device(self, name, args, kwargs, tensors):
        """The device of an operation's result. Raises where CUDA would."""
        devices = [device_of(one) for one in tensors]
        if len(set(devices)) < 2 or name in _ONE_DEVICE:
            return devices[0] if devices else CPU
        if name == "copy_":
            if not (devices[0] != CPU and (kwargs.get("non_blocking") or args[2:] == (True,))):
                self._wait(name)
            return devices[0]
        if name in ("__getitem__", "__setitem__") and devices[0] != CPU:
            # An index may be on the CPU, and so may a value that is assigned to a slice.
            if any(isinstance(part, list | np.ndarray | Tensor) for part in _parts(args[1])):
                there = [one for one in _tensors(args[1]) if device_of(one) != CPU]
                tensors = [args[0], *there, *_tensors(args[2:])]
            else:
                self._wait(name)
                return devices[0]
        # A single number on the CPU may join any operation, but cannot be its output.
        written = name.endswith("_") and not name.endswith("__")
        found = {device_of(one) for one in tensors if one.ndim or device_of(one) != CPU}
        if len(found := found | ({devices[0]} if written else set())) > 1:
            places = " and ".join(sorted(map(str, found)))
            raise RuntimeError(f"Expected all tensors to be on one device: {name} got {places}")
        return found.pop()

    def _check(self, name, args, kwargs):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert a cuda tensor to numpy. Use Tensor.cpu() first.")
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} on a GPU got a generator of the CPU")
        indexed = name in ("__getitem__", "__setitem__") and _index_waits(*args[1:])
        if indexed or name in (*_WAITING, "numpy") or (name == "where" and len(args) == 1):
            self._wait(name)
        if name == "backward":
            self.steps.append(self.synchronisations[self._counted :])
            self._counted = len(self.synchronisations)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            asked = kwargs.pop("device", args[0] if args else None)
            args = (name if asked is None else asked,)
        elif args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype, *args[1:])
        asked, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        before = device_of(tensor)
        after = self._indexed(asked) if asked else before
        if after != before and (after == CPU or not non_blocking):
            self._wait(name)
        layout, dtype = layout or torch.preserve_format, dtype or tensor.dtype
        moved = tensor.to(dtype, copy=copy or after != before, memory_format=layout)
        return moved if moved is tensor else self._tagged(moved, after)

    def _indexed(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return CPU
        return torch.device("cuda", self.current if device.index is None else device.index)

    def _tagged(self, result, device):
        if device != CPU:
            for tensor in _tensors(result):
                self.operations += not hasattr(storage := _storage(tensor), "pretend_device")
                storage.pretend_device, self.started = device, True
                self.used.add(device.index)
        return result

    def _wait(self, name):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        self.synchronisations.append(f"{name} at {frame.f_code.co_filename}:{frame.f_lineno}")


def device_of(tensor):
    return getattr(_storage(tensor), "pretend_device", CPU)


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        return tensor.untyped_storage()


def _tensors(values):
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, list | tuple | dict):
        for value in values.values() if isinstance(values, dict) else values:
            yield from _tensors(value)


def _parts(index):
    return index if isinstance(index, tuple) else (index,)


def _index_waits(index, value=None):
    """A list must be copied to the card, and a mask be counted unless it only fills."""
    for part in _parts(index):
        is_mask = isinstance(part, Tensor) and part.dtype == torch.bool
        if isinstance(part, list | np.ndarray) or (is_mask and not isinstance(value, int | float)):
            return True
        if isinstance(part, Tensor) and (part.ndim == 0) != (device_of(part) == CPU):
            return True
    return False


@contextmanager
def _as_cuda_autocast():
    """CUDA's autocast would not touch these tensors, so the CPU's stands in for it."""
    before = torch.is_autocast_enabled("cpu")
    torch.set_autocast_enabled("cpu", torch.is_autocast_enabled("cuda"))
    try:
        yield
    finally:
        torch.set_autocast_enabled("cpu", before)


@contextmanager
def pretend_gpu(count=1, gigabytes=24, capability=(8, 6)):
    """Inside, torch sees so many cards, and radnet does the work of one worker in this process."""
    gpu, memory = PretendGpu(), int(gigabytes * 2**30)
    facts = {"total_memory": memory, "major": capability[0], "minor": capability[1]}

    def properties(device=None):
        index = gpu._indexed("cuda" if device is None else device).index
        return starting(SimpleNamespace(name="Pretend GPU", uuid=f"pretend-{index}", **facts))()

    def starting(result=None):
        def call(*_, **__):
            gpu.started = True
            return result

        return call

    def set_device(device):
        gpu.started, gpu.current = True, gpu._indexed(device).index

    def grouped(lists, *rest, group=torch._C._group_tensors_by_device_and_dtype):
        found = group(lists, *rest)
        return {(device_of(one[0][0][0]), dtype): one for (_, dtype), one in found.items()}

    state = torch.zeros(16, dtype=torch.uint8)
    replaced = {
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.is_initialized": lambda: gpu.started,
        "torch.cuda.device_count": lambda: count,
        "torch.cuda.current_device": lambda: starting(gpu.current)(),
        "torch.cuda.set_device": set_device,
        "torch.cuda.get_device_properties": properties,
        "torch.cuda.get_arch_list": lambda: ["sm_75", "sm_80", "sm_90", "compute_90"],
        "torch.cuda.get_rng_state": starting(state),
        "torch.cuda.get_rng_state_all": starting([state] * count),
        "torch.cuda.mem_get_info": starting((memory, memory)),
        "torch.cuda.synchronize": lambda *_: gpu._wait("synchronize"),
        "torch.accelerator.current_stream": starting(SimpleNamespace(is_capturing=lambda: False)),
        "torch._C._group_tensors_by_device_and_dtype": grouped,
        "radnet.execution.runner.can_start_worker": lambda: False,
    }
    idle = ("empty_cache", "manual_seed", "manual_seed_all", "set_rng_state", "set_rng_state_all")
    for name in (*(f"cuda.{one}" for one in idle), "_C._cuda_clearCublasWorkspaces"):
        replaced[f"torch.{name}"] = lambda *_, **__: None
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(mock.patch(name, value, create=True))
        # Lightning sets variables for the card.
        stack.enter_context(mock.patch.dict("os.environ"))
        yield stack.enter_context(gpu)
