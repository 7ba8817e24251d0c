"""Which GPUs a run can use, and which of them is this process's."""

import getpass
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from radnet.errors import InputError

# Without any of these there is no card, and torch need not be imported to find that out.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_INSTALL = "install another build of torch (https://pytorch.org/get-started/locally)"
# What a process needs of a card for its CUDA context and its small networks, or a few windows.
_GIGABYTES_PER_PROCESS = 6
_MOST_PROCESSES_PER_CARD = 4
# Each is held for the life of the process.
_claims: list[object] = []


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    gigabytes: float
    uuid: str

    @property
    def device(self) -> str:
        return f"cuda:{self.index}"

    @property
    def processes(self) -> int:
        """How many of a run's workers may share it."""
        return min(
            max(1, round(self.gigabytes) // _GIGABYTES_PER_PROCESS), _MOST_PROCESSES_PER_CARD
        )


def find_cards(device: str) -> list[Card]:
    """The GPUs that the `device` setting allows. With none, the CPU does the work."""
    if device == "cpu":
        return []
    cards = _usable_cards()
    chosen = [card for card in cards if device in ("auto", "cuda", card.device)]
    if device != "auto" and not chosen:
        finding = f"torch can use only {', '.join(card.device for card in cards)}"
        raise InputError(
            f"device={device}, but {finding if cards else why_unusable() or 'there is no GPU'}. "
            "Use device=auto to go on with what there is."
        )
    return chosen


def own_card(device: str) -> Card | None:
    """The card for this process's work. Of several, it is the one with fewest radnet processes."""
    cards = find_cards(device)
    return _claim(tuple(cards), os.getpid()) if len(cards) > 1 else next(iter(cards), None)


def describe(device: str) -> str:
    if cards := find_cards(device):
        names = (f"{card.device} ({card.name}, {card.gigabytes:.0f} GB)" for card in cards)
        return f"Device: {', '.join(names)}"
    reason = device == "auto" and why_unusable()
    return f"Device: CPU. There is a GPU, but {reason}." if reason else "Device: CPU"


def why_unusable() -> str | None:
    """Why torch cannot use a card that the driver lists, and the remedy. None with no card."""
    if not (listed := _listed_card()):
        return None
    import torch

    name, driver = listed
    if (cuda := torch.version.cuda) is None:
        return f"torch {torch.__version__} is built without CUDA. To use the {name}, {_INSTALL}"
    if not torch.cuda.device_count() and "CUDA_VISIBLE_DEVICES" in os.environ:
        hiding = f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']}"
        return f"{hiding} hides the {name}. Unset it to use the card"
    if not _cuda_starts():
        return (
            f"torch's CUDA {cuda} does not start with driver {driver}. To use the {name}, update "
            f"the driver or {_INSTALL}, for the CUDA version that nvidia-smi shows"
        )
    return (
        f"torch {torch.__version__} is built for {', '.join(torch.cuda.get_arch_list())}, and not "
        f"for the {name}. To use it, {_INSTALL}"
    )


def _usable_cards() -> list[Card]:
    has_driver = shutil.which("nvidia-smi") or any(Path(one).exists() for one in _DRIVER_FILES)
    if not (has_driver or "torch" in sys.modules) or not _cuda_starts():
        return []
    import torch

    found = [torch.cuda.get_device_properties(n) for n in range(torch.cuda.device_count())]
    return [
        Card(index, one.name, one.total_memory / 2**30, str(one.uuid))
        for index, one in enumerate(found)
        if torch.version.hip or _has_kernels(one.major, one.minor, torch.cuda.get_arch_list())
    ]


def _cuda_starts() -> bool:
    import torch

    # Importing Lightning sets this, and torch then counts cards whose driver is too old for it.
    before = os.environ.pop(_NVML_CHECK, None)
    try:
        return torch.cuda.is_available()
    finally:
        os.environ.update({_NVML_CHECK: before} if before else {})


def _has_kernels(major: int, minor: int, architectures: Sequence[str]) -> bool:
    """Code for sm_80 runs on 8.0 to 8.9, and that for compute_80 on anything from 8.0."""
    for architecture in architectures:
        kind, _, number = architecture.rstrip("af").partition("_")
        built = divmod(int(number), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False


def _listed_card() -> tuple[str, str] | None:
    """The first card's name and its driver's version."""
    if not (program := shutil.which("nvidia-smi")):
        return None
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    name, _, driver = listed.stdout.partition("\n")[0].rpartition(", ")
    return (name, driver) if name and not listed.returncode else None


@cache
def _claim(cards: tuple[Card, ...], process: int) -> Card:
    """Take the first free place: each card's first, then each card's second, and so on.

    The locks are in this machine's own temporary folder, so they order its workers, a sweep's jobs
    and separate runs alike. The system frees a place when its process ends.
    """
    folder = Path(tempfile.gettempdir(), f"radnet-cards-{getpass.getuser()}")
    folder.mkdir(exist_ok=True)
    for place, card in enumerate(itertools.cycle(cards)):
        lock = FileLock(folder / f"{card.uuid}.{place // len(cards)}", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        _claims.append(lock)
        break
    return card
