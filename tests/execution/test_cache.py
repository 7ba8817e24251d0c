import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from radnet.cohort.case import Source
from radnet.execution.cache import Cache
from radnet.pipeline.stages import fingerprint


def test_a_damaged_entry_is_computed_again(tmp_path):
    cache = Cache(tmp_path)
    assert [cache.value("stage", "abc", lambda n=n: n) for n in (1, 2)] == [1, 1]
    next(tmp_path.rglob("value.json")).write_text("7")
    assert cache.value("stage", "abc", lambda: 3) == 3


def test_a_failure_leaves_nothing_behind(tmp_path):
    def fail(folder):
        (folder / "half").write_text("x")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        Cache(tmp_path).folder("stage", "abc", fail)
    assert not list(tmp_path.rglob("half"))
    assert Cache(tmp_path).value("stage", "abc", lambda: 1) == 1


def test_runs_side_by_side_compute_an_entry_once(tmp_path):
    calls = []

    def slow():
        calls.append(1)
        time.sleep(0.2)
        return len(calls)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: Cache(tmp_path).value("stage", "abc", slow), range(4)))
    assert found == [1] * 4


def test_a_key_follows_the_bytes_and_not_the_path_or_the_time(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    first.write_text("one")
    second.write_text("one")
    before, times = fingerprint("ct", Source(first)), first.stat()
    assert before == fingerprint("ct", Source(second)) != fingerprint("ct", Source(second, "2"))
    first.write_text("two")
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert fingerprint("ct", Source(first)) != before


def test_tidying_removes_what_a_killed_run_left_but_not_a_live_runs_work(tmp_path):
    cache = Cache(tmp_path)
    dead = tmp_path / ".partial" / "stage" / ".abd.01234567.partial"

    def write(folder):
        dead.mkdir()
        cache.tidy()
        assert folder.exists() and not dead.exists()

    assert cache.folder("stage", "abc", write).exists()


def test_unfinished_work_stays_until_its_block_succeeds(tmp_path):
    cache = Cache(tmp_path)
    with pytest.raises(KeyboardInterrupt), cache.scratch("stage", "abc") as folder:
        (folder / "step").write_text("50")
        raise KeyboardInterrupt
    cache.tidy()
    with cache.scratch("stage", "abc") as folder:
        assert (folder / "step").read_text() == "50"
    assert not folder.exists()
