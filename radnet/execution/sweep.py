"""A multirun's folder: which jobs it has, and what became of each."""

import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock

from radnet.errors import InputError
from radnet.execution import outputs, run_record
from radnet.execution.staging import LOCK
from radnet.files import file_digest, read_json, replace_json

_PLAN = "sweep.json"
_PLAN_FIELDS = {"command", "jobs", "key"}
_RECORDS = "jobs"
_RECORD_FIELDS = {"state", "status", "reason", "overrides", "results", "sweep"}

State = Literal["not started", "unfinished", "failed", "finished"]
_DEFAULT_REASONS = {
    "not started": "It never started, or is still waiting its turn.",
    "unfinished": "It was killed, perhaps for lack of memory or time, or is still running.",
}


@dataclass(frozen=True)
class Job:
    overrides: list[str]
    # The settings that the sweep varies, as they were typed.
    factors: dict[str, str]
    # A digest of the settings that decide the result, and of the files that they name.
    identity: str

    @property
    def label(self) -> str:
        return " ".join(map("=".join, self.factors.items()))


@dataclass(frozen=True)
class Record:
    """A job's state and exit status. It is unfinished while it runs, and after being killed."""

    state: State
    status: int | None = None
    reason: str = ""

    @property
    def why(self) -> str:
        return self.reason or _DEFAULT_REASONS.get(self.state, "")


@dataclass(frozen=True)
class Sweep:
    folder: Path
    command: str
    jobs: list[Job]
    # A random id in each job's record, so that an overwritten sweep's records are ignored.
    key: str

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            plan = read_json(folder / _PLAN)
            return cls(folder, **plan | {"jobs": [Job(**job) for job in plan["jobs"]]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder} is not the `out` of a multirun: it has no readable {_PLAN}."
            ) from error

    @classmethod
    def begin(
        cls,
        folder: Path,
        command: str,
        jobs: Sequence[Job],
        overwrite: bool,
        inputs: Sequence[Path],
    ) -> Self:
        """A new sweep, or the same one again if some of its jobs are still to do."""
        outputs.require_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        sweep = cls(folder, command, list(jobs), uuid.uuid4().hex)
        with FileLock(folder / LOCK):
            if conflicts := list(sweep._conflicting_files()):
                raise InputError(
                    f"{folder} has {', '.join(conflicts)}, which radnet did not write. Move yours "
                    "elsewhere, or choose another out."
                )
            if not (folder / _PLAN).exists():
                existing = "earlier results" * any(sweep.out(n).exists() for n in range(len(jobs)))
            elif (earlier := cls.load(folder))._identity() != sweep._identity():
                failed = all(record.state == "failed" for record in earlier.records())
                existing = "a sweep of other settings or files" * (not failed)
            elif earlier.remaining() and not overwrite:
                return replace(sweep, key=earlier.key)
            else:
                existing = "this sweep, finished"
            if existing and not overwrite:
                raise InputError(
                    f"{folder} holds {existing}. Choose another out, or add overwrite=true."
                )
            # Check every job's folder now, and not only after the jobs before it have run.
            for number in range(len(jobs)):
                outputs.check_out(sweep.out(number), overwrite, writes_model=True)
                outputs.refuse_replacing(sweep.out(number), inputs)
            replace_json(folder / _PLAN, {k: v for k, v in asdict(sweep).items() if k != "folder"})
        return sweep

    def out(self, number: int) -> Path:
        return self.folder / str(number)

    def remaining(self) -> list[int]:
        return [n for n, record in enumerate(self.records()) if record.state != "finished"]

    def records(self) -> list[Record]:
        return [self.record(number) for number in range(len(self.jobs))]

    def lock(self, number: int) -> FileLock:
        (self.folder / _RECORDS).mkdir(exist_ok=True)
        return FileLock(self._path(number).with_name(f".{number}{LOCK}"))

    def record(self, number: int) -> Record:
        try:
            found: dict[str, Any] = read_json(self._path(number))
            record = Record(found["state"], found["status"], found["reason"])
            if found["sweep"] != self.key:
                return Record("not started")
            if record.state == "finished" and found["results"] != self._results_digest(number):
                return Record("failed", reason="Its results have since been removed or replaced.")
        except FileNotFoundError:
            return Record("not started")
        except (OSError, ValueError, KeyError, TypeError) as error:
            return Record("failed", reason=f"Its record cannot be read: {error}")
        return record

    def note(self, number: int, record: Record) -> None:
        about = {"overrides": self.jobs[number].overrides, "results": self._results_digest(number)}
        replace_json(self._path(number), asdict(record) | about | {"sweep": self.key})

    def _results_digest(self, number: int) -> str | None:
        run = self.out(number) / run_record.NAME
        return file_digest(run) if run.exists() else None

    def _conflicting_files(self) -> Iterable[str]:
        """The user's files that have the name of the sweep's plan or of one of its records."""
        plan, records = self.folder / _PLAN, self.folder / _RECORDS
        if os.path.lexists(plan) and not _has_fields(plan, _PLAN_FIELDS):
            yield _PLAN
        elif os.path.lexists(records) and not (plan.exists() and records.is_dir()):
            yield _RECORDS
        else:
            for path in map(self._path, range(len(self.jobs))):
                if os.path.lexists(path) and not _has_fields(path, _RECORD_FIELDS):
                    yield f"{_RECORDS}/{path.name}"

    def _identity(self) -> list[str]:
        return [self.command, *(job.identity for job in self.jobs)]

    def _path(self, number: int) -> Path:
        return self.folder / _RECORDS / f"{number}.json"


def _has_fields(path: Path, fields: set[str]) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        content = read_json(path)
    except ValueError:
        return False
    return isinstance(content, dict) and content.keys() == fields
