import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.errors import CaseError, DiskError, InputError
from radnet.execution import outputs
from radnet.execution.runner import open_runner
from radnet.files import folder_digests
from tests import faults
from tests.faults import TINY_DEMO, in_child
from tests.support import radnet, read

KILLED = -signal.SIGKILL
STUDY = [*TINY_DEMO, "segmenter=manual"]
OLD, NEW = ["model/a", "model/b", "cases.csv", "old.csv"], ["model/a", "cases.csv", "new.csv"]


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file())
    return {
        path.relative_to(out).as_posix(): path.read_text()
        for path in files
        if path.name not in ("run.json", ".radnet.lock")
    }


def test_a_run_that_is_killed_or_fills_the_disk_at_any_stage_resumes(tmp_path):
    out, cache, log = tmp_path / "out", tmp_path / "cache", tmp_path / "log"
    arguments = [*STUDY, f"out={out}", f"cache={cache}"]

    def fill_the_disk(largest_file):
        assert in_child(faults.train, arguments, log, None, largest_file) == 2
        assert "the disk is full" in log.read_text() and "case " not in log.read_text()

    fill_the_disk(20_000)
    assert not list(cache.rglob("*.nii.gz"))
    for stage in ("/prepared_scans/", "/given_masks/", "/features/", "/model$", "/out/run.json"):
        assert in_child(faults.train, arguments, log, stage) == KILLED
        assert not (out / "run.json").exists()
    fill_the_disk(20_000)
    assert [path.name for path in out.iterdir()] == [".radnet.lock"]

    assert in_child(faults.train, arguments, log) == 0
    assert "8 of 8 cases' features" in log.read_text()
    assert not [*cache.glob(".partial/*/*"), *out.glob(".radnet.partial")]
    assert radnet("train", *STUDY, out=tmp_path / "clean") == 0
    for name in ("features", "predictions"):
        assert read(out, name).equals(read(tmp_path / "clean", name))
    assert folder_digests(out / "masks") == folder_digests(tmp_path / "clean" / "masks")


def test_a_kill_at_any_step_of_replacing_results_leaves_the_old_or_the_new(tmp_path):
    found = []
    for step in count(1):
        out = tmp_path / str(step)
        faults.write_results(out, "old", OLD)
        if in_child(faults.write_results, out, "new", NEW, True, "", step) == 0:
            break
        outputs.check_out(out, True, writes_model=True)
        assert (out / "run.json").exists()
        found.append(contents(out))
    old, new = dict.fromkeys(OLD, "old"), dict.fromkeys(NEW, "new")
    # Four names move out and four in.
    assert found.count(old) > 8 and found.count(old) + found.count(new) == len(found)


def test_a_kill_while_undoing_loses_nothing_either(tmp_path):
    for step in count(1):
        out = tmp_path / str(step)
        faults.write_results(out, "old", OLD)
        in_child(faults.write_results, out, "new", NEW, True, r"/new/run\.json", 1)
        assert contents(out)["cases.csv"] == "new"
        status = in_child(faults.recover, out, step)
        outputs.check_out(out, True, writes_model=True)
        assert contents(out) == dict.fromkeys(OLD, "old")
        if status == 0:
            break
    assert step > 5


def test_of_two_runs_with_one_out_neither_loses_its_results(tmp_path):
    both_checked = threading.Barrier(2)

    def run(text):
        outputs.check_out(tmp_path, False)
        both_checked.wait()
        try:
            faults.write_results(tmp_path, text, ["cases.csv"], overwrite=False)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        said = dict(zip("ab", pool.map(run, "ab"), strict=True))
    first, second = sorted(said, key=lambda text: bool(said[text]))
    (kept,) = tmp_path.glob("run-*")
    assert said[first] is None and str(kept) in said[second]
    assert contents(tmp_path) == {"cases.csv": first, f"{kept.name}/cases.csv": second}


def test_what_a_user_changes_after_a_kill_survives_the_undoing(tmp_path):
    faults.write_results(tmp_path, "old", OLD)
    in_child(faults.write_results, tmp_path, "new", NEW, True, r"/new/run\.json", 1)
    for name in ("cases.csv", "model/b", "model/notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"model/notes\.txt.*model/b, cases\.csv"):
        outputs.check_out(tmp_path, True, writes_model=True)
    mine = dict.fromkeys(("cases.csv", "model/b", "model/notes.txt"), "mine")
    assert contents(tmp_path) == dict.fromkeys(OLD, "old") | mine


@contextmanager
def small_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "read-back.nii"])
def test_a_full_disk_is_neither_cached_nor_blamed_on_the_case(tmp_path, capfd, name):
    image = sitk.GetImageFromArray(np.random.default_rng(0).random((30, 30, 30)))

    def write(folder):
        sitk.WriteImage(image, folder / name)
        if name == "read-back.nii" and (folder / name).stat().st_size < 30**3 * 8:
            raise CaseError("the image is truncated.")

    def stage(key, cache):
        return cache.folder("masks", key, write)

    with open_runner(str(tmp_path), 1, "cpu") as runner:
        with small_disk(), pytest.raises(DiskError):
            runner.each("Writing", stage, {"P1": "abc"})
        assert not runner.failed and not list(tmp_path.rglob(name))
        assert sitk.ReadImage(runner.each("Writing", stage, {"P1": "abc"})["P1"] / name)
