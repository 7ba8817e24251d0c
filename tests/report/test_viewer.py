"""A case's page and its viewer, in a real browser."""

import io
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform
from PIL import Image, ImageColor

from radnet.files import file_stem
from tests.support import located, radnet, read

MARKUP = "<img src=x onerror=alert(1)>&amp;'"
# How each case's files are stored: as NIfTI usually is, as DICOM is, and in sagittal slices.
STORED = {"neurological": "RAS", "radiological": "LPS", MARKUP: "PIL"}
# In NIfTI's world, in mm: x runs to the patient's right, y to the front and z to the head.
MARKER, MARKER_HU, LESION_HU = (-14, 10, 8), 1500, 80


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    """A 20 x 10 x 8 mm lesion, and a marker to the patient's left, in front of it and above it."""
    folder = tmp_path_factory.mktemp("phantoms")
    affine = np.eye(4)
    affine[:3, 3] = (-24, -22, -20)
    x, y, z = np.indices((49, 45, 41)) + affine[:3, 3, None, None, None]
    lesion = (x >= -10) & (x < 10) & (y >= -5) & (y < 5) & (z >= -4) & (z < 4)
    marker = (x - MARKER[0]) ** 2 + (y - MARKER[1]) ** 2 + (z - MARKER[2]) ** 2 <= 9
    ct = np.random.default_rng(0).integers(-120, -80, x.shape)
    ct[lesion], ct[marker] = LESION_HU, MARKER_HU
    rows = []
    for case_id, codes in STORED.items():
        turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(codes))
        for name, array in (("ct", ct.astype(np.int16)), ("mask", lesion.astype(np.uint8))):
            image = nib.Nifti1Image(array, affine).as_reoriented(turn)
            nib.save(image, folder / f"{codes}_{name}.nii.gz")
        rows.append((case_id, f"{codes}_ct.nii.gz", f"{codes}_mask.nii.gz"))
    nib.save(nib.Nifti1Image(np.zeros(x.shape, np.uint8), affine), folder / "empty.nii.gz")
    rows.append(("nothing", "RAS_ct.nii.gz", "empty.nii.gz"))
    pd.DataFrame(rows, columns=["case_id", "ct", "mask"]).to_csv(folder / "t.csv", index=False)
    table = f"data.table={folder / 't.csv'}"
    given = "data=ct_lesion", table, "data.spacing=1", "segmenter=manual", "figures=true"
    assert radnet("segment", *given, out=folder / "out") == 1
    return folder / "out"


def page_of(run, case_id):
    return run / "reports" / f"{file_stem(case_id)}.html"


def ready(page):
    page.wait_for_selector("#viewer[aria-busy=false]")
    return page


def panel(page, plane):
    return page.locator(f".panel[data-plane={plane}]").first


def pixels(element):
    """As the reader sees them."""
    ready(element.page)
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def yellow(element):
    """How many of its pixels are."""
    red, green, blue = np.moveaxis(pixels(element), -1, 0)
    return (np.minimum(red, green) - blue > 60).sum()


def readout(page):
    return ready(page).inner_text("#viewer output")


def scroll_to(page, plane, world_axis, mm):
    """Move the plane's slider until the crosshair is at this LPS coordinate."""
    slider = panel(page, plane).locator("input")
    now = float(re.search(r"at (.*) mm", readout(page))[1].split(", ")[world_axis])
    slider.fill(str(int(slider.input_value()) + round(mm - now)))


@pytest.mark.parametrize("case_id", STORED, ids=STORED.values())
def test_a_marker_on_the_patients_left_is_on_the_side_labelled_left(visit, phantoms, case_id):
    page = ready(visit(page_of(phantoms, case_id)))
    assert page.inner_text("h1") == f"Case {case_id}"
    page.uncheck("[name=crosshair]")
    page.uncheck("[name=outline]")
    sides = {"Axial": "LA", "Coronal": "LS", "Sagittal": "AS"}
    for plane, axis, sign in (("Axial", 2, 1), ("Coronal", 1, -1), ("Sagittal", 0, -1)):
        scroll_to(page, plane, axis, sign * MARKER[axis])
    assert f"CT {MARKER_HU} HU" in readout(page)
    for plane, expected in sides.items():
        frame = panel(page, plane).locator(".frame")
        picture, box = pixels(frame), frame.bounding_box()
        # The median leaves out the white of the labels.
        marker = np.median(np.argwhere(picture.min(axis=-1) > 250)[:, ::-1], axis=0)
        labels = {
            one.inner_text(): np.subtract(*((b["x"], b["y"]) for b in (one.bounding_box(), box)))
            for one in frame.locator(".side").all()
        }
        nearest = sorted(labels, key=lambda side: np.linalg.norm(labels[side] - marker))
        assert set(nearest[:2]) == set(expected), plane


def test_the_wheel_the_slider_and_a_click_move_through_the_scan(visit, phantoms):
    page = ready(visit(page_of(phantoms, "radiological")))
    canvas, slider = (panel(page, "Axial").locator(part) for part in ("canvas", "input"))
    slider.fill("16")
    canvas.click()
    assert f"CT {LESION_HU} HU" in readout(page) and "at 0.0, 0.0, -4.0 mm" in readout(page)
    # That is the lesion's lowest slice.
    page.mouse.wheel(0, 100)
    page.wait_for_selector(".slice:text-is('16 / 41')")
    assert "lesion" not in readout(page) and yellow(canvas) == 0
    slider.fill("19")
    canvas.press("ArrowUp")
    assert ", 0.0 mm" in readout(page) and yellow(canvas) > 100
    canvas.press("o")
    assert yellow(canvas) == 0
    with page.expect_download() as download:
        page.click("[name=save]")
    assert Image.open(download.value.path()).width == pytest.approx(
        canvas.bounding_box()["width"], abs=1
    )


def test_the_window_maps_hounsfield_units_to_grey(visit, phantoms):
    page = ready(visit(page_of(phantoms, "neurological")))
    canvas = panel(page, "Axial").locator("canvas")

    def lesion_grey():
        picture = pixels(canvas)
        return picture[len(picture) // 2, len(picture) // 2, 0]

    assert lesion_grey() == pytest.approx(255 * (LESION_HU + 160) / 400, abs=1)
    page.select_option("[name=preset]", label="Bone")
    assert lesion_grey() == pytest.approx(255 * (LESION_HU + 500) / 1800, abs=1)
    page.fill("[name=width]", "100")
    ready(page).fill("[name=level]", "105")
    assert lesion_grey() == pytest.approx(255 / 4, abs=1)


def test_the_sizes_are_the_lesions_and_those_of_cases_csv(visit, phantoms):
    page = visit(page_of(phantoms, MARKUP))
    with page.expect_download() as download:
        page.click("a[download$='_regions.csv']")
    (sizes,) = pd.read_csv(download.value.path()).itertuples()
    listed = read(phantoms, "cases").set_index("case_id").loc[MARKUP, f"volume_ml_{sizes.region}"]
    assert sizes.volume_ml == listed == pytest.approx(1.6)
    # The surface joins the middles of the voxels' outer faces.
    assert sizes.longest_axial_mm == pytest.approx(np.hypot(20, 9))
    assert sizes.longest_mm == pytest.approx(np.linalg.norm([20, 9, 7]))
    assert page.locator(".sizes td.number").all_inner_texts() == ["1.6", "23.0", "21.9"]


def test_slices_are_shown_without_a_script_and_in_print(visit, phantoms):
    path = page_of(phantoms, "neurological")
    page = ready(visit(path))
    assert page.locator("#stills img:visible").count() == 0
    page.emulate_media(media="print")
    assert not page.is_visible("#viewer") and page.locator("#stills img:visible").count() == 3
    assert page.pdf().count(b"/DCTDecode") == 3
    page = visit(path, java_script_enabled=False)
    assert not page.is_visible("#viewer") and page.locator("#stills img:visible").count() == 3


def test_a_case_with_no_mask_can_still_be_looked_through(visit, phantoms):
    page = ready(visit(page_of(phantoms, "nothing")))
    assert "This case failed" in page.inner_text("body") and "HU" in readout(page)
    page.click("text=Back to the report")
    assert page.url == (phantoms / "report.html").as_uri()


def test_a_scan_too_large_for_the_page_stays_exact_around_the_lesion(visit, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    ct, mask = random.integers(-200, 200, (90, 90, 90), np.int16), np.zeros((90, 90, 90), np.uint8)
    mask[40:50, 40:50, 40:50] = 1
    pet = (1 + 9 * mask) * random.random(ct.shape)
    for name, array in (("ct", ct), ("pet", pet), ("mask", mask)):
        nib.save(nib.Nifti1Image(array, np.diag([2.5, 2.5, 2.5, 1])), tmp_path / f"{name}.nii")
    (tmp_path / "t.csv").write_text("case_id,ct,pet,mask\na,ct.nii,pet.nii,mask.nii\n")
    monkeypatch.setattr("radnet.report.views._MOST_BYTES", 0)
    given = "data=pet_ct", f"data.table={tmp_path / 't.csv'}", "segmenter=manual", "figures=true"
    assert radnet("segment", *given, out=tmp_path / "out") == 0
    page = ready(visit(page_of(tmp_path / "out", "a")))
    assert len(page.text_content("#scene")) < 1.05e6 and "5 mm elsewhere" in page.inner_text("body")
    hu, suv, *point = map(float, re.findall(r"-?[\d.]+", readout(page)))
    voxel = tuple(np.rint(np.divide(point, (-2.5, -2.5, 2.5))).astype(int))
    assert mask[voxel] and hu == ct[voxel] and suv == pytest.approx(pet[voxel], abs=0.02)
    page.uncheck("[name=outline]")
    assert yellow(panel(page, "Axial").locator("canvas")) == 0
    page.select_option("[name=overlay]", label="PET fusion")
    assert yellow(panel(page, "Axial").locator("canvas")) > 1000
    panel(page, "Axial").locator("input").fill("1")
    assert "CT about" in readout(page)


def test_left_and_right_are_not_guessed(visit, tmp_path):
    ct = np.random.default_rng(0).integers(-200, 200, (30, 28, 26), np.int16)
    for name, array in (("ct", ct), ("mask", np.pad(np.ones((10, 8, 6), np.uint8), 10))):
        nib.save(nib.Nifti1Image(array, None), tmp_path / f"{name}.nii")
    (tmp_path / "t.csv").write_text("case_id,ct,mask\na,ct.nii,mask.nii\n")
    given = "data=ct_lesion", f"data.table={tmp_path / 't.csv'}", "segmenter=manual", "figures=true"
    assert radnet("segment", *given, out=tmp_path / "out") == 0
    page = ready(visit(page_of(tmp_path / "out", "a")))
    assert set(page.locator(".side").all_text_contents()) == {"?"}
    assert "left and right are unknown" in page.inner_text("body")


def test_a_real_gliomas_page_holds_the_whole_brain_in_5_mb(shared_data, tmp_path):
    # Of the twenty, this one has the largest page.
    table = located(shared_data / "glioma" / "cohort.csv").query("case_id == 'TCGA-02-0037'")
    table.to_csv(tmp_path / "t.csv", index=False)
    given = "data=glioma", f"data.table={tmp_path / 't.csv'}", "segmenter=manual", "figures=true"
    assert radnet("segment", *given, out=tmp_path / "out") == 0
    page = page_of(tmp_path / "out", "TCGA-02-0037").read_bytes()
    assert len(page) < 5e6 and b"resampled to 1 mm, and" in page


def test_each_overlay_is_drawn_in_the_colours_of_its_key(visit, demo_run):
    mapped = next(demo_run.glob("maps/*/*gradcam*")).parent.name
    page = ready(visit(page_of(demo_run, mapped), width=390))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    canvas = panel(page, "Axial").locator("canvas")
    drawn = pixels(canvas)
    page.uncheck("[name=reference]")
    assert (pixels(canvas) != drawn).any()
    for name in ("outline", "crosshair"):
        page.uncheck(f"[name={name}]")
    assert not np.ptp(pixels(canvas), axis=-1)[2:-2, 2:-2].any()
    titles = page.locator("[name=overlay] option").all_inner_texts()
    for start in ("ITH clusters", "Integrated gradients"):
        page.select_option("[name=overlay]", label=next(t for t in titles if t.startswith(start)))
        page.fill("[name=opacity]", "1")
        picture = pixels(canvas)
        swatch = page.locator("#viewer .key:visible .swatch").first.get_attribute("style")
        colour = ImageColor.getrgb(re.search("#\\w+", swatch)[0])
        assert np.abs(picture - colour).max(axis=-1).min() < 60, start
    page.check("[name=compare]")
    assert ready(page).locator(".what").all_text_contents() == ["T1c, axial", "FLAIR, axial"]
