"""Replacing an output folder's results, so that a killed run leaves all old or all new files."""

import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from filelock import FileLock

from radnet.execution import run_record

LOCK = ".radnet.lock"
_SCRATCH = ".radnet.partial"


class Staging:
    """Results are written to `new`, and moved into `out` file by file. Hold `lock` throughout.

    Moving run.json, which is last, commits them. Until then `recover` undoes every move.
    """

    def __init__(self, out: Path) -> None:
        self.out = out.absolute()
        self.scratch = self.out / _SCRATCH
        self.new, self.old = self.scratch / "new", self.scratch / "old"
        self.lock = FileLock(self.out / LOCK)

    def exchange(self, replaced: Iterable[str], written: Iterable[str]) -> None:
        self.old.mkdir()
        leaving = sorted(replaced, key=lambda name: name != run_record.NAME)
        for name in leaving:
            _move(self.out / name, self.old / name)
        self._remove_emptied(leaving)
        for name in (*written, run_record.NAME):
            _move(self.new / name, self.out / name)

    def set_aside(self) -> Path:
        """Put the old results back, and return a folder in `out` that has the new ones."""
        kept = self.out / f"run-{uuid.uuid4().hex[:8]}"
        try:
            self._undo()
            self.new.rename(kept)
        except OSError:
            # A file that is open elsewhere can still be copied. The next run finishes the undoing.
            for name in (*(run_record.read(self.new) or ()), run_record.NAME):
                source = self.new if (self.new / name).exists() else self.out
                (kept / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, kept / name)
        else:
            self.discard()
        return kept

    def recover(self) -> None:
        """Undo an unfinished exchange, and remove the scratch folder."""
        if self.scratch.exists():
            self._undo()
            shutil.rmtree(self.scratch)

    def discard(self) -> None:
        """Remove the scratch folder. Whatever cannot be removed yet is left for `recover`."""
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _undo(self) -> None:
        """Move the new files back out and the old ones back in. It can be repeated after a kill."""
        written = run_record.read(self.new)
        if written is None or not self.old.exists():
            return
        # The user may have changed the folder since a kill. What they changed stays.
        for name, digest in written.items():
            if not (self.new / name).exists() and run_record.is_unchanged(self.out / name, digest):
                _move(self.out / name, self.new / name)
        self._remove_emptied(written)
        earlier = [path for path in self.old.rglob("*") if path.is_file()]
        for path in sorted(earlier, key=lambda path: path == self.old / run_record.NAME):
            place = self.out / path.relative_to(self.old)
            if not (place.exists() or place.is_symlink()):
                _move(path, place)
        shutil.rmtree(self.old)

    def _remove_emptied(self, names: Iterable[str]) -> None:
        folders = {up for name in names for up in PurePosixPath(name).parents[:-1]}
        for name in sorted(folders, reverse=True):
            folder = self.out / name
            if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
