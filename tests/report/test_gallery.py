"""Finding the bad masks in the gallery, correcting one, and running again."""

import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from radnet.report.correction import command_line
from tests.imaging import dicom_files as dicom
from tests.imaging.studies import dice, like, voxels
from tests.pipeline.test_inputs import HU, MASK, saved
from tests.support import FORMAT_1, SMALL_DEMO, located, radnet, read

MARKUP = "<img src=x onerror=alert(1)> $(id) 'a' #1?"
SEGMENT = ["data.demo=null", f"segmenter.path={FORMAT_1 / 'images' / 'model'}", "figures=true"]


@pytest.fixture(scope="module")
def segmented(demo_table, tmp_path_factory):
    """Five heads: a good one, one with markup for an id, a poor reference, no tumour, no file."""
    folder = tmp_path_factory.mktemp("gallery") / "it's $HOME; a folder"
    folder.mkdir()
    table = located(demo_table, 5)[["t1c", "flair", "mask"]]
    table.insert(0, "case_id", ["good", MARKUP, "poor", "empty", "lost"])
    table.loc[1, "t1c"] = shutil.copy(table["t1c"][1], folder / "t1c `id`.nii.gz").as_posix()
    reference = sitk.ReadImage(table["mask"][2])
    table.loc[2, "mask"] = saved(
        folder / "poor.nii.gz", like(np.roll(voxels(reference), 4, 2), reference)
    )
    for seed, channel in enumerate(("t1c", "flair")):
        image = sitk.ReadImage(table[channel][3], sitk.sitkFloat32)
        noise = np.random.default_rng(seed).normal(100, 1, voxels(image).shape) * (
            voxels(image) > 0
        )
        table.loc[3, channel] = saved(folder / f"{channel}.nii.gz", like(noise, image))
    table.loc[4, "t1c"] = "absent.nii.gz"
    table.to_csv(folder / "cohort.csv", index=False)
    paths = {"input": f'"{folder / "cohort.csv"}"', "out": folder.parent / "out"}
    assert radnet("segment", *SEGMENT, **paths) == 1
    return folder.parent / "out"


def shown(page):
    return page.locator(".gallery figcaption > b").all_text_contents()


def test_the_gallery_has_every_case_with_the_worst_first_and_sorts(visit, segmented):
    page, cases = visit(segmented / "report.html"), read(segmented, "cases").set_index("case_id")
    assert set(shown(page)[:2]) == {"empty", "lost"} and shown(page)[2] == "poor"
    assert set(shown(page)[3:]) == {"good", MARKUP}
    assert page.locator(".gallery img").count() == 4
    sizes = {path: np.count_nonzero(voxels(path)) for path in (segmented / "masks").iterdir()}
    page.select_option("#order", label="Largest whole tumour")
    largest = cases["volume_ml_wt"].dropna().sort_values(ascending=False)
    assert shown(page)[:3] == list(largest.index)
    voxel_ml = np.prod(sitk.ReadImage(next(iter(sizes))).GetSpacing()) / 1000
    assert largest.tolist() == pytest.approx(np.sort([*sizes.values()])[::-1] * voxel_ml)
    page.select_option("#order", label="Case id")
    assert shown(page) == sorted(cases.index)


def test_a_picture_leads_to_its_page_and_back_and_an_id_stays_text(visit, segmented):
    page = visit(segmented / "report.html", width=390)
    page.get_by_alt_text(MARKUP).click()
    assert page.inner_text("h1") == f"Case {MARKUP}"
    page.locator("a[href^='../report.html']").first.click()
    assert page.inner_text("h1") == "Masks of 5 cases"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_copied_command_opens_the_cases_own_files_whatever_their_names(visit, segmented):
    page = visit(segmented / "report.html", permissions=["clipboard-read", "clipboard-write"])
    tile = page.locator(".gallery figure", has=page.get_by_alt_text(MARKUP))
    tile.locator("summary").click()
    words = []
    for button in tile.locator("button").all():
        button.click()
        button.get_by_text("Copied").wait_for()
        command = page.evaluate("navigator.clipboard.readText()")
        stand_ins = 'itksnap() { printf \'%s\\n\' "$@"; }; Slicer() { itksnap "$@"; }; '
        done = subprocess.run(["sh", "-c", stand_ins + command], capture_output=True, text=True)
        words.append(done.stdout.splitlines())
    files = dict(zip(words[0][::2], words[0][1::2], strict=True))
    assert Path(files["-g"]).name == "t1c `id`.nii.gz" and list(files) == ["-g", "-o", "-s", "-l"]
    assert all((segmented / name).is_file() for name in files.values())
    assert '"oedema"' in (segmented / files["-l"]).read_text()
    exec(words[1][1], {"slicer": (slicer := Mock())})
    assert slicer.util.loadVolume.call_args.args == (files["-g"],)
    assert slicer.util.loadSegmentation.call_args.args[0] == files["-s"]


def test_powershell_gets_each_word_as_it_is():
    words = ["itksnap", "-g", "C:\\it's $a\u2019; b.nii"]
    assert command_line(words, windows=True) == "itksnap -g 'C:\\it''s $a\u2019\u2019; b.nii'"


def test_the_ready_table_takes_a_mask_drawn_for_a_case_with_none(segmented, demo_table, capsys):
    table = pd.read_csv(segmented / "corrections" / "cohort.csv", dtype=str)
    drawn = located(demo_table)["mask"][3]
    table.loc[3, "corrected_mask"] = drawn
    table.to_csv(segmented.parent / "again.csv", index=False)
    again = segmented.parent / "again"
    assert radnet("segment", *SEGMENT, input=segmented.parent / "again.csv", out=again) == 1
    before, after = read(segmented, "cases"), read(again, "cases")
    pd.testing.assert_frame_equal(before.drop(index=3), after.drop(index=3))
    assert np.array_equal(voxels(again / "masks" / "empty.nii.gz"), voxels(Path(drawn)))
    assert "3 of 3 masks" in capsys.readouterr().err


def test_a_second_training_measures_only_the_corrected_case(
    demo_run, demo_table, cache_folder, tmp_path
):
    """The demo trains its segmenter on the cohort, and the corrected case is one that it saw."""
    table, before = located(demo_table), read(demo_run, "cases")
    row = before.index[before["split"] == "train"][0]
    mask = sitk.ReadImage(demo_run / "masks" / f"{before['case_id'][row]}.nii.gz")
    edited = voxels(mask) * (np.indices(voxels(mask).shape)[0] % 5 > 0)
    table.loc[row, "corrected_mask"] = saved(tmp_path / "edited.nii.gz", like(edited, mask))
    table.to_csv(tmp_path / "t.csv", index=False)
    cached = set(cache_folder.glob("*/*/*/index.json"))
    own = ["data.demo=null", f"data.table={tmp_path / 't.csv'}", "deep=none", "model=logistic"]
    assert radnet("train", *own, *SMALL_DEMO[1:], out=tmp_path / "run") == 0
    new = [path.parts[-4] for path in set(cache_folder.glob("*/*/*/index.json")) - cached]
    assert (
        set(new) - {"views"} == {"given_masks", "volumes", "features"}
        and new.count("given_masks") == 1
    )
    first, second = (read(run, "features") for run in (demo_run, tmp_path / "run"))
    assert list(first.compare(second[list(first)]).index) == [row]
    after = read(tmp_path / "run", "cases")
    assert after["volume_ml_wt"][row] / before["volume_ml_wt"][row] == pytest.approx(
        np.count_nonzero(edited) / np.count_nonzero(voxels(mask))
    )
    pd.testing.assert_series_equal(after["dice_wt"], before["dice_wt"])


def test_dicom_is_saved_on_the_masks_grid_and_its_structures_name_spares_a_correction(tmp_path):
    series = dicom.write(tmp_path / "series", dicom.series(dicom.pixels()))
    row = {"case_id": "a", "ct": series, "corrected_mask": saved(tmp_path / "m.nii.gz", MASK)}
    pd.DataFrame([row]).to_csv(tmp_path / "t.csv", index=False)
    given = ["data=lung_nodule", "segmenter=manual", "+data.choose.mask=GTV"]
    for name, more in (("plain", []), ("saved", ["save_images=true"])):
        assert radnet("segment", *given, *more, input=tmp_path / "t.csv", out=tmp_path / name) == 0
    pages = [(tmp_path / name / "report.html").read_text() for name in ("plain", "saved")]
    assert ["itksnap -g images/a/ct.nii.gz" in page for page in pages] == [False, True]
    assert "save_images=true" in pages[0] and not (tmp_path / "plain" / "images").exists()
    assert np.array_equal(voxels(tmp_path / "saved" / "images" / "a" / "ct.nii.gz"), HU)


def test_saved_images_are_registered(shared_data, tmp_path):
    """A real T1c and FLAIR, at 3 mm. The FLAIR is moved by 9 mm."""
    row, truth = {"case_id": "a"}, {}
    for channel in ("t1c", "flair"):
        path = next(shared_data.glob(f"glioma/TCGA-02-0003/*_{channel}.nii.gz"))
        image = sitk.BinShrink(sitk.ReadImage(path, sitk.sitkFloat32), [3] * 3)
        truth[channel] = voxels(image)
        if channel == "flair":
            image.SetOrigin(np.add(image.GetOrigin(), (9, 0, 0)))
        row[channel] = saved(tmp_path / f"{channel}.nii.gz", image)
    row["mask"] = str(path).replace("flair", "mask")
    pd.DataFrame([row]).to_csv(tmp_path / "t.csv", index=False)
    given = ["data=glioma", "data.spacing=3", "segmenter=manual", "save_images=true"]
    assert radnet("segment", *given, input=tmp_path / "t.csv", out=tmp_path / "out") == 0
    flair = voxels(tmp_path / "out" / "images" / "a" / "flair.nii.gz")
    inside = truth["t1c"] > 0
    assert np.corrcoef(flair[inside], truth["flair"][inside])[0, 1] > 0.95
    assert dice(flair, inside) > 0.97
