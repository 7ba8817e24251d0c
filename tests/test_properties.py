"""Seeded properties of geometry and of table reading."""

import csv
from unittest import mock

import numpy as np
import pandas as pd
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from radnet.cohort.predictors import choose_predictors
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.errors import InputError
from radnet.imaging import prepare_scan, read_image
from radnet.imaging.grid import Grid, resample, resample_part
from tests.imaging.dicom_files import pixels, series, write
from tests.imaging.studies import protocol, saved, voxels


def seeded(examples):
    return settings(derandomize=True, deadline=None, max_examples=examples, database=None)


@st.composite
def grids(draw, edges=(0.5, 3.0), sizes=(2, 12)):
    """Near the origin, turned any way and perhaps mirrored."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    axes = Rotation.from_rotvec(random.normal(size=3) * draw(st.sampled_from([0, 0.1, 2])))
    affine, size = np.eye(4), np.array(draw(st.tuples(*[st.integers(*sizes)] * 3)))
    affine[:3, :3] = axes.as_matrix() * random.uniform(*edges, 3) * random.choice([-1, 1], 3)
    affine[:3, 3] = random.normal(0, 3, 3) - affine[:3, :3] @ size / 2
    return Grid.from_affine(size, affine)


def noise(grid):
    return np.random.default_rng(0).uniform(1, 200, grid.shape).astype(np.float32)


@seeded(60)
@given(source=grids(), target=grids(), labels=st.booleans())
def test_resampling_in_parts_or_slabs_gives_what_the_whole_gives(source, target, labels):
    array = noise(source)
    whole = resample(array, source, target, labels=labels, fill=-7)
    if not labels:
        theirs = sitk.Resample(source.image(array), target.image(whole), defaultPixelValue=-7)
        np.testing.assert_allclose(whole, voxels(theirs), atol=1e-3)
    part = resample_part(array, source, target, labels=labels, fill=-7)
    np.testing.assert_allclose(part, whole, atol=1e-3)
    with mock.patch("radnet.imaging.grid._SLAB_VOXELS", 7):
        slabs = resample(array, source, target, labels=labels, fill=-7)
    np.testing.assert_allclose(slabs, whole, atol=1e-3)


@seeded(25)
@given(grid=grids(), suffix=st.sampled_from([".nii.gz", ".nrrd", ".mha", "dicom"]))
def test_every_format_keeps_each_voxel_in_its_place(tmp_path_factory, grid, suffix):
    folder, array = tmp_path_factory.mktemp("format"), pixels(shape=grid.shape)
    image = grid.image(array)
    if suffix == "dicom":
        positions = [image.TransformIndexToPhysicalPoint((0, 0, k)) for k in range(len(array))]
        tags = {
            "ImageOrientationPatient": grid.axes[:, :2].T.ravel().round(7).tolist(),
            "PixelSpacing": np.round(grid.spacing[1::-1], 7).tolist(),
        }
        source = write(folder, series(array, "MR", positions, **tags))
    else:
        source = saved(image, folder / f"a{suffix}")
    found = read_image(source)
    np.testing.assert_allclose(voxels(sitk.Resample(found, image)), array, atol=0.2)
    assert found.GetSize() == image.GetSize()


@seeded(25)
@given(grid=grids(edges=(14, 25), sizes=(3, 14)), place=st.tuples(*[st.floats(0, 1)] * 3))
def test_a_points_voxel_goes_into_its_box_and_back(tmp_path_factory, grid, place):
    image = grid.image(noise(grid))
    index = [round(share * (size - 1)) for share, size in zip(place, grid.size, strict=True)]
    source = saved(image, tmp_path_factory.mktemp("point") / "ct.nrrd")
    point = image.TransformIndexToPhysicalPoint(index)
    scan = prepare_scan({"ct": source}, protocol(["ct"], 4.0), point)
    mask = grid.image(np.zeros(grid.shape, np.uint8))
    mask[index] = 1
    working = scan.from_user_grid(mask)
    assert max(scan.grid.size) <= 32
    assert voxels(working)[tuple(round(at) for at in scan.point)] == 1
    assert np.array_equal(voxels(scan.to_user_grid(working, labels=True)), voxels(mask))


IDS = st.text("0123456789abé ,;\t|\"'=-.", min_size=1, max_size=6).map(lambda text: f"0{text}0")
NUMBERS = st.none() | st.integers(-(10**6), 10**6) | st.floats(-1e9, 1e9, allow_subnormal=False)


@seeded(120)
@given(
    rows=st.lists(
        st.tuples(IDS, NUMBERS, NUMBERS),
        min_size=1,
        max_size=8,
        unique_by=lambda r: "".join(r[0].split()),
    ),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    missing=st.sampled_from(["", "NA", "#DIV/0!", " n/a "]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from([[], [[]], [["Cohort, 2024; final"], ["", ""]]]),
)
def test_a_table_in_any_dialect_reads_exactly_or_names_its_ambiguous_cell(
    tmp_path_factory, rows, dialect, encoding, missing, quoting, ending, above
):
    def spelt(number):
        return missing if number is None else repr(number).replace(".", dialect[1])

    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=dialect[0], quoting=quoting, lineterminator=ending)
        writer.writerows([*above, ["Case ID", "x", "y"]])
        writer.writerows([name, spelt(x), spelt(y)] for name, x, y in rows)
    try:
        sheet = read_sheet(path)
        found = read_cohort(sheet, None, choose_predictors(sheet, None, []).numeric).predictors
    except InputError as error:
        assert "could be a decimal" in str(error)
        return
    expected = pd.DataFrame(rows).set_index(0).astype(float)
    assert list(found.index) == list(expected.index)
    np.testing.assert_array_equal(found, expected)


@seeded(150)
@given(st.binary(max_size=40) | st.text('01.,;\t"\n\r e-\0é', max_size=40).map(str.encode))
def test_any_bytes_under_a_header_are_read_or_refused(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "bytes.csv"
    path.write_bytes(b"case_id,x\n" + body)
    try:
        cohort = read_cohort(read_sheet(path), None, {"x": True})
    except InputError as error:
        assert "bytes.csv" in str(error)
    else:
        assert cohort.ids.is_unique and all(cohort.ids)
        assert not np.isinf(cohort.predictors["x"]).any()
