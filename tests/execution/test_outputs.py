"""Only files that radnet wrote, and that are unchanged, are ever replaced or removed."""

import errno
import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from radnet.cli import main
from radnet.errors import InputError
from radnet.execution import outputs
from radnet.files import folder_digests
from tests.faults import write_results
from tests.support import planted, train_table, write_table

OLD = ["masks/a.nii", "masks/b.nii", "model/a", "reports/a.html", "predictions.csv"]
NEW = ["masks/a.nii", "model/a", "predictions.csv"]


@pytest.fixture
def out(tmp_path):
    write_results(tmp_path / "out", "old", OLD)
    return tmp_path / "out"


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def texts(folder, names):
    return {(folder / name).read_text() for name in names}


def refusal(out):
    """The message of a check that must leave the folder as it was."""
    before = folder_digests(out)
    with pytest.raises(InputError) as refused:
        outputs.check_out(out, True, writes_model=True)
    assert folder_digests(out) == before
    return str(refused.value)


def kept_folder(refused):
    return Path(re.search(r"results are in (.+)\.$", str(refused.value))[1])


def test_the_record_lists_each_file_with_its_hash(out):
    files = json.loads((out / "run.json").read_text())["files"]
    assert files == dict.fromkeys(OLD, hashlib.sha256(b"old").hexdigest())


def test_overwriting_removes_the_earlier_runs_files_and_folders(out):
    (out / "masks" / "a.nii").unlink()
    (out / "masks" / "b.nii").unlink()
    write_results(out, "new", NEW)
    assert texts(out, NEW) == {"new"} and not (out / "reports").exists()
    assert folder_digests(out).keys() - {".radnet.lock"} == {"run.json", *NEW}


@pytest.mark.parametrize(
    "name",
    ["masks/mine.nii", "model/notes/a.txt", "reports/a.pdf", "tables/mine.csv", "metrics.csv"],
)
def test_a_users_file_among_the_results_stops_the_run_and_is_named(out, name):
    put(out / name)
    assert f"{name}, which radnet did not write" in refusal(out)


@pytest.mark.parametrize("name", ["masks/b.nii", "predictions.csv", "run.json"])
def test_an_edited_result_stops_the_run_and_is_named(out, name):
    path = out / name
    before = path.stat()
    path.write_text(path.read_text().replace("old", "odd").replace("{}", "[]"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert name in refusal(out)


@pytest.mark.parametrize("name", ["masks/a.nii", "masks", "run.json"])
def test_a_link_in_place_of_a_result_is_the_users_even_with_the_same_content(out, tmp_path, name):
    (out / name).symlink_to(shutil.move(out / name, tmp_path / "elsewhere"))
    assert name in refusal(out)


def test_a_broken_link_is_the_users_too(out):
    (out / "metrics.csv").symlink_to("nowhere")
    assert "metrics.csv" in refusal(out)


def test_litter_and_files_that_are_not_in_the_way_are_left_alone(out):
    litter = ["masks/.DS_Store", "reports/Thumbs.db", "tables/~$a.xlsx", "tables/.~lock.a.csv#"]
    others = ["notes.txt", "drafts/a.txt", ".lock", ".partial/new/run.json", ".partial/old/a"]
    for name in litter + others:
        put(out / name)
    for text in ("new", "newer"):
        outputs.check_out(out, True, writes_model=True)
        write_results(out, text, NEW)
        assert texts(out, NEW) == {text} and texts(out, litter + others) == {"mine"}


def test_the_table_that_check_hands_to_the_user_is_never_replaced_or_removed(tmp_path):
    write_results(tmp_path, "old", ["check.csv", "cohort.csv"])
    with pytest.raises(InputError, match=r"cohort\.csv"):
        outputs.check_out(tmp_path, True, also_writes=["cohort.csv"])
    put(tmp_path / "cohort.csv")
    outputs.refuse_replacing(tmp_path, [tmp_path / "cohort.csv"])
    write_results(tmp_path, "new", NEW)
    assert texts(tmp_path, ["cohort.csv"]) == {"mine"} and not (tmp_path / "check.csv").exists()


def test_results_without_hashes_are_not_replaced(out):
    names = ["run.json", "masks", "model", "reports", "predictions.csv"]
    put(out / "run.json", json.dumps({"settings": {}, "libraries": {}, "outputs": names}))
    assert "cannot tell its own files there from yours" in refusal(out)


@pytest.mark.parametrize("name", ["masks/a.nii", "masks/mine.nii", "ranking.csv"])
def test_what_a_user_saves_during_the_run_survives_and_so_does_the_run(out, name):
    outputs.check_out(out, True, writes_model=True)
    put(out / name)
    with pytest.raises(InputError, match=name) as refused:
        write_results(out, "new", [*NEW, "ranking.csv"])
    assert texts(out, [name]) == {"mine"} and texts(kept_folder(refused), NEW) == {"new"}


@pytest.mark.parametrize(
    "held_open", [r"/out/predictions\.csv", "/out/masks/b", r"/new/run\.json", "", "/new$|/out/pre"]
)
def test_a_finished_run_is_kept_when_a_file_is_open_elsewhere(out, monkeypatch, held_open):
    rename = Path.rename

    def as_on_windows(source, target):
        if re.search(held_open, str(source)):
            raise PermissionError(errno.EACCES, "used by another process", str(source))
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Close any") as refused:
        patch.setattr(Path, "rename", as_on_windows)
        write_results(out, "new", NEW)
    assert texts(out, OLD) == {"old"}
    write_results(out, "newer", NEW)
    assert texts(kept_folder(refused), NEW) == {"new"} and texts(out, NEW) == {"newer"}


def test_a_finished_run_is_kept_when_even_the_undoing_fails(out, monkeypatch):
    rename, moves = Path.rename, []

    def stuck_after_the_first_new_file(source, target):
        if any("/new/" in str(move) for move in moves):
            raise OSError(errno.EBUSY, "busy", str(source))
        moves.append(source)
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError) as refused:
        patch.setattr(Path, "rename", stuck_after_the_first_new_file)
        write_results(out, "new", NEW)
    outputs.check_out(out, True, writes_model=True)
    assert texts(out, OLD) == {"old"} and texts(kept_folder(refused), NEW) == {"new"}


@pytest.mark.parametrize("place", ["file", "file/a/b", "link", "link/a", "a/" + "x" * 300])
def test_an_out_that_cannot_be_made_is_found_first(tmp_path, place):
    put(tmp_path / "file")
    (tmp_path / "link").symlink_to(tmp_path / "unmounted" / "disk")
    with pytest.raises(InputError, match="out="):
        outputs.check_out(tmp_path / place, False)
    outputs.check_out(tmp_path / "runs" / "a", False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "link"]


def test_an_out_on_a_read_only_disk_is_found_first(tmp_path, monkeypatch):
    def read_only(path, *_):
        raise OSError(errno.EROFS, "Read-only file system", path)

    monkeypatch.setattr(os, "mkdir", read_only)
    for place in (tmp_path, tmp_path / "runs" / "a"):
        with pytest.raises(InputError, match=r"cannot be written.*Read-only"):
            outputs.check_out(place, False)


def test_a_run_may_not_replace_its_own_inputs(out, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "mask.nii").symlink_to(out / "masks" / "a.nii")
    (tmp_path / "alias").symlink_to(out)
    lost = [out / "masks" / "a.nii", out / "model", out, tmp_path / "alias" / "masks"]
    for path in [*lost, tmp_path / "linked", tmp_path / "linked" / "mask.nii"]:
        with pytest.raises(InputError, match=f"reads {re.escape(str(path))}, which"):
            outputs.refuse_replacing(out, [put(out / "mine.csv"), tmp_path / "absent", path])


@pytest.fixture
def sweep(tmp_path):
    cohort = write_table(tmp_path / "c.csv", *planted(40, 3))
    overrides = ("-m", "validation=none", "seed=0,1", "overwrite=true")
    return lambda table=cohort: train_table(table, tmp_path / "s", *overrides)


@pytest.mark.parametrize("name", ["1/tables/mine.csv", "1/cases.csv", "jobs/1.json", "sweep.json"])
def test_a_sweep_stops_before_its_first_job_for_a_users_file(sweep, tmp_path, capsys, name):
    put(tmp_path / "s" / ".lock")
    assert sweep() == 0 and texts(tmp_path / "s", [".lock"]) == {"mine"}
    put(tmp_path / "s" / name)
    before = folder_digests(tmp_path / "s")
    assert sweep() == 2 and name.removeprefix("1/") + ", which" in capsys.readouterr().err
    assert folder_digests(tmp_path / "s") == before


def test_a_sweep_may_not_replace_a_jobs_input(sweep, tmp_path, capsys):
    assert sweep() == 0
    before = folder_digests(tmp_path / "s")
    assert sweep(tmp_path / "s" / "1" / "features.csv") == 2
    assert "This run reads" in capsys.readouterr().err and folder_digests(tmp_path / "s") == before


def test_genomics_may_not_replace_the_table_that_it_reads(tmp_path, capsys):
    out = tmp_path / "out"
    write_results(out, "case_id,ith_score", ["features.csv"])
    inputs = [f"expression={put(tmp_path / 'genes.tsv')}", f"table={out / 'features.csv'}"]
    assert main(["genomics", *inputs, f"out={out}", "overwrite=true"]) == 2
    assert "This run reads" in capsys.readouterr().err
