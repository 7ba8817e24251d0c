"""`files_read` names exactly the files that the voxels come from."""

import errno
import gzip
import os
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from radnet.errors import CaseError
from radnet.imaging import files_read, read_image
from tests.imaging.studies import saved, voxels

ARRAY = np.arange(3 * 4 * 5, dtype="<i2").reshape(3, 4, 5)
HEADERS = {
    "mhd": "NDims = 3\nDimSize = 5 4 3\nElementType = MET_SHORT\nElementDataFile = ",
    "nhdr": "NRRD0004\ntype: short\ndimension: 3\nsizes: 5 4 3\nendian: little\nencoding: raw\n"
    "# data file: a comment\ndata file:=a key\ndata file: ",
}
HEADERS |= {"mha": HEADERS["mhd"], "nrrd": HEADERS["nhdr"]}


def detached(folder, suffix, stated, names):
    """A header, and `ARRAY` shared out among the named files."""
    header = folder / f"scan.{suffix}"
    header.write_text(f"{HEADERS[suffix]}{stated}\n", encoding="utf-8")
    for name, part in zip(names, np.array_split(ARRAY, len(names)), strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        pack = gzip.compress if name.endswith(".gz") else bytes
        (folder / name).write_bytes(pack(part.tobytes()))
    return header


@pytest.mark.parametrize(
    ("suffix", "stated", "names"),
    [
        *((suffix, "data/é 1.raw", ["data/é 1.raw"]) for suffix in HEADERS),
        ("mhd", "a.raw", ["a.raw.gz"]),
        ("mhd", "LIST\nc.raw\na.raw\nb.raw", ["c.raw", "a.raw", "b.raw"]),
        ("mhd", "LIST 2D\r\nc c.raw\r\na.raw\r\nb.raw", ["c c.raw", "a.raw", "b.raw"]),
        ("mhd", "s%02d.raw", ["s01.raw", "s02.raw", "s03.raw"]),
        ("mhd", "s%d.raw 9", ["s9.raw", "s10.raw", "s11.raw"]),
        ("mhd", "my s%d.raw 0 4 2", ["my s0.raw", "my s2.raw", "my s4.raw"]),
        ("nhdr", "LIST\nc.raw\na 1.raw\nb.raw", ["c.raw", "a 1.raw", "b.raw"]),
        ("nhdr", "s%03d.raw 5 1 -2 2", ["s005.raw", "s003.raw", "s001.raw"]),
    ],
)
def test_a_text_header_gives_its_data_files(tmp_path, suffix, stated, names):
    header = detached(tmp_path, suffix, stated, names)
    assert files_read(header) == [header, *(tmp_path / name for name in names)]
    assert np.array_equal(voxels(read_image(header)), ARRAY)


def test_a_list_without_a_final_newline_is_refused(tmp_path):
    header = detached(tmp_path, "mhd", "LIST\na\nb\nc", "abc")
    header.write_text(header.read_text().rstrip())
    with pytest.raises(CaseError, match="no line break"):
        read_image(header)


def test_a_nifti_without_its_offset_is_read_from_after_the_header(tmp_path):
    data = bytearray(nib.Nifti1Image(ARRAY.T, np.eye(4)).to_bytes())
    data[108:112] = bytes(4)
    (tmp_path / "a.nii").write_bytes(data)
    assert np.array_equal(voxels(read_image(tmp_path / "a.nii")), ARRAY)


@pytest.mark.parametrize("read", [files_read, read_image])
@pytest.mark.parametrize(
    ("suffix", "stated", "finding"),
    [
        ("mhd", "gone.raw", r"gone\.raw, which does not exist"),
        ("mhd", "LIST\ns1\ngone\ns3", "gone, which does not exist"),
        ("nhdr", "s%d 2 4 1", "s4, which does not exist"),
        ("mhd", "s%d 1 3", "does not say which files"),
        ("mhd", "s%d 3 1 -1", "does not say which files"),
        ("mhd", "s%s 1 3 1", "does not say which files"),
        ("nhdr", "s%d 1 3 0", "does not say which files"),
        ("nhdr", "-", "does not say which files"),
    ],
)
def test_data_files_that_are_missing_or_unknown_are_refused(
    tmp_path, read, suffix, stated, finding
):
    with pytest.raises(CaseError, match=finding):
        read(detached(tmp_path, suffix, stated, ["s1", "s2", "s3"]))


@pytest.mark.parametrize("stated", ["LIST\ns1\ns2", "s%d 1 2 1"])
def test_too_few_slice_files_are_refused(tmp_path, stated):
    with pytest.raises(CaseError, match="truncated"):
        read_image(detached(tmp_path, "mhd", stated, ["s1", "s2", "s3"]))


@pytest.mark.parametrize(
    "names",
    [("a.hdr", "a.img"), ("a.hdr", "a.img.gz"), ("a.hdr.gz", "a.img.gz"), ("A.HDR", "A.IMG")],
)
@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Nifti2Pair])
def test_either_half_of_a_pair_gives_both(tmp_path, names, kind):
    nib.save(kind(ARRAY.T, np.eye(4)), tmp_path / "made.hdr")
    pair = [tmp_path / name for name in names]
    for path, made in zip(pair, ("made.hdr", "made.img"), strict=True):
        pack = gzip.compress if path.suffix == ".gz" else bytes
        path.write_bytes(pack((tmp_path / made).read_bytes()))
    for path in pair:
        assert files_read(path) == pair
        assert np.array_equal(voxels(read_image(path)), ARRAY)
    pair[1].unlink()
    with pytest.raises(CaseError, match="one half of a pair"):
        files_read(pair[0])


def test_a_single_file_gives_itself(ct, tmp_path):
    paths = [saved(ct, tmp_path / f"a.{end}").path for end in ("nii", "nii.gz", "nrrd", "mha")]
    for name in ("a.zip", "slice.dcm", "slice.img"):
        paths.append(tmp_path / name)
        paths[-1].touch()
    assert [files_read(path) for path in paths] == [[path] for path in paths]
    with pytest.raises(FileNotFoundError):
        files_read(tmp_path / "gone.nii")


def test_a_folder_gives_the_files_of_its_linked_subfolders(tmp_path):
    for name in ("case/b", "case/.hidden", "elsewhere/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    case = tmp_path / "case"
    (case / "series").symlink_to(tmp_path / "elsewhere")
    (case / "loop").symlink_to(case)
    assert files_read(case) == [case / "b", case / "series" / "a"]
    (case / "slice").symlink_to(tmp_path / "gone")
    with pytest.raises(CaseError, match="slice is a link to nothing"):
        files_read(case)


def test_a_subfolder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.raises(CaseError, match="locked cannot be listed"):
        files_read(tmp_path)


def test_naming_the_files_loads_no_imaging_library():
    code = "import sys; from radnet.imaging import files_read; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"SimpleITK", "nibabel", "pydicom", "scipy"} & set(loaded)


def test_a_failing_disk_is_not_blamed_on_the_file(ct, tmp_path, monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    source = saved(ct, tmp_path / "a.nii.gz")
    monkeypatch.setattr(gzip, "open", failing)
    with pytest.raises(CaseError, match=r"could not be read \(Input/output error\)"):
        read_image(source)
