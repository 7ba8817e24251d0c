"""Results of per-case work, kept on disk under a key made from their inputs."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from radnet.execution.console import console
from radnet.files import folder_digests, new_folder, read_json, write_json

_INDEX = "index.json"
# Entries are written here, so that those of killed runs are quick to find.
_PARTIAL = ".partial"
_SILENT_WAIT_SECONDS = 30


def make_key(*parts: Any) -> str:
    """A digest of plain values and dataclasses. The order of a mapping counts."""
    return hashlib.sha256(json.dumps(parts, default=asdict).encode()).hexdigest()


@dataclass
class Cache:
    """A folder that any number of runs can share."""

    root: Path
    computed: int = 0

    def folder(self, stage: str, key: str, write: Callable[[Path], object]) -> Path:
        """The folder for a key, which `write` fills unless it is there and undamaged."""
        entry = self._entry(stage, key)
        if _is_intact(entry):
            return entry
        entry.parent.mkdir(parents=True, exist_ok=True)
        # A second run waits here for the first, and then finds the entry.
        with _acquired(_lock(entry), stage):
            if not _is_intact(entry):
                partials = self.root / _PARTIAL / stage
                for leftover in (entry, *partials.glob(f".{key}.*")):
                    shutil.rmtree(leftover, ignore_errors=True)
                with new_folder(entry, partials) as partial:
                    write(partial)
                    write_json(partial / _INDEX, folder_digests(partial))
                self.computed += 1
        return entry

    def value(self, stage: str, key: str, compute: Callable[[], Any]) -> Any:
        """The JSON value for a key, from the cache or else from `compute`."""
        entry = self.folder(stage, key, lambda into: write_json(into / "value.json", compute()))
        return read_json(entry / "value.json")

    @contextmanager
    def scratch(self, stage: str, key: str) -> Iterator[Path]:
        """A folder for checkpoints. If the block fails, it is kept for a later run to resume from.

        Use it inside the `write` of `folder` with the same key, whose lock keeps other runs out.
        """
        folder = self._entry(stage, key).with_name(f".{key}.unfinished")
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)

    def tidy(self) -> None:
        """Remove what killed runs were writing. A live run holds the lock of what it writes."""
        for partial in list(self.root.glob(f"{_PARTIAL}/*/.*")):
            entry = self._entry(partial.parent.name, partial.name[1:].partition(".")[0])
            with suppress(OSError), _lock(entry).acquire(blocking=False):
                shutil.rmtree(partial)

    def _entry(self, stage: str, key: str) -> Path:
        return self.root / stage / key[:2] / key


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"))


@contextmanager
def _acquired(lock: FileLock, stage: str) -> Iterator[None]:
    try:
        held = lock.acquire(_SILENT_WAIT_SECONDS)
    except Timeout:
        console.print(f"Waiting for another run, which is computing the same {stage}.")
        held = lock.acquire()
    with held:
        yield


def _is_intact(entry: Path) -> bool:
    try:
        found = folder_digests(entry)
        found.pop(_INDEX, None)
        return bool(found == read_json(entry / _INDEX))
    except (OSError, ValueError):
        return False
