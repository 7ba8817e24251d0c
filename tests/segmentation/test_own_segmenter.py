"""A segmenter from outside the package: one class and one config file."""

import json

import pytest
import SimpleITK as sitk
from pydantic import TypeAdapter

import radnet as package
from radnet.cli import main
from radnet.errors import InputError
from radnet.segmentation import Segmentation, Segmenter
from radnet.segmentation.base import load_segmenter
from radnet.segmentation.settings import SegmenterSettings
from tests.segmentation.support import GLIOMA, labels_of, reloaded, study
from tests.support import LEAN, read

CONFIG = {"name": "bright", "level": 1.0}


class BrightSegmenter(Segmenter):
    name = "bright"

    def __init__(self, protocol, level):
        self.level, self.label = level, protocol.written_labels[0]

    def segment(self, scan, device):
        image = scan.to_user_grid(scan.channels["flair"], labels=False)
        return Segmentation((image > self.level) * self.label)


def parsed(values):
    return TypeAdapter(SegmenterSettings).validate_python(values)


def bright(**changes):
    return BrightSegmenter.from_settings(parsed(CONFIG | changes), GLIOMA)


def test_it_trains_a_model_that_predicts_and_warns_of_a_new_version(tmp_path, monkeypatch):
    (tmp_path / "conf" / "segmenter").mkdir(parents=True)
    (tmp_path / "conf" / "segmenter" / "bright.yaml").write_text(json.dumps(CONFIG))
    run, small = tmp_path / "run", ["data.demo.patients=16", "validation.folds=2", "deep=none"]
    own = ["segmenter=bright", "segmenter.level=1.5", "--config-dir", str(tmp_path / "conf")]
    assert main(["train", *LEAN, *small, "model=logistic", f"out={run}", *own]) == 0
    assert read(run, "cases")["dice_wt"].mean() > 0.5
    assert "segmenter=bright (version 1, level=1.5)" in (run / "report.html").read_text()
    assert not any("BrightSegmenter" in path.read_text() for path in run.glob("model/**/*.json"))

    given = (
        f"checkpoint={run / 'model'}",
        f"input={run / 'new_patients/cohort.csv'}",
        "explain=none",
    )
    assert main(["predict", *given, "workers=1", f"out={tmp_path / 'new'}"]) == 0
    masks = list(tmp_path.glob("new/masks/*.nii.gz"))
    assert masks and all(sitk.GetArrayFromImage(sitk.ReadImage(mask)).any() for mask in masks)

    monkeypatch.setattr(BrightSegmenter, "version", 2)
    with pytest.warns(UserWarning) as caught:
        package.load_model(run / "model")
    assert any("bright stage has changed" in str(one.message) for one in caught)


def test_it_gives_the_same_mask_after_saving(tmp_path):
    scan, loaded = study(tmp_path, 0)[1], reloaded(bright(level=0.5), tmp_path / "saved")
    assert (labels_of(loaded, scan) == labels_of(bright(level=0.5), scan)).all()
    assert labels_of(loaded, scan).sum() > labels_of(bright(level=2), scan).sum()


def test_other_values_or_another_version_renew_the_cache(monkeypatch):
    key = bright().key
    assert key == bright().key != bright(level=2).key == bright().adjusted({"level": 2}).key
    monkeypatch.setattr(BrightSegmenter, "version", 2)
    assert bright().key != key


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (CONFIG | {"levle": 2}, "segmenter=bright .* 'levle'"),
        ({"name": "bright"}, "missing .* 'level'"),
        ({"name": "lungs", "level": 2}, "segmenter=lungs .* 'level'"),
        ({"name": "other"}, "segmenter.name is 'other', and there is no such segmenter"),
    ],
)
def test_settings_that_fit_no_class_are_refused_by_name(values, message):
    with pytest.raises(InputError, match=message):
        parsed(values)


def test_a_saved_model_cannot_name_code_to_import(tmp_path):
    (tmp_path / "kind.json").write_text('"my_package.MySegmenter"')
    with pytest.raises(InputError, match="import its class first"):
        load_segmenter(tmp_path, GLIOMA)
