"""A saved model: those of released formats still open, and damaged ones are refused."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import radnet as package
from radnet.errors import InputError
from radnet.model.migration import migrated_inputs
from tests.support import FORMAT_1, radnet, read


@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_model_of_format_1_opens_and_predicts_as_it_did(kind):
    """Never make these files again: a change that fails here needs a migration."""
    folder = FORMAT_1 / kind
    expected = pd.read_csv(folder / "expected.csv")
    found = package.load_model(folder / "model").predict(folder / "cohort.csv", cache=None)
    probabilities = list(expected.filter(like="prob_"))
    assert expected[probabilities].std().min() > 0.01
    np.testing.assert_allclose(found[probabilities], expected[probabilities], atol=2e-3)
    expected = expected.rename(columns=lambda name: name if name in found else f"predicted_{name}")
    words = list(expected.select_dtypes(exclude="number").columns.difference(["message", "notes"]))
    assert found[words].to_numpy().tolist() == expected[words].to_numpy().tolist()


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copytree(FORMAT_1 / "images" / "model", tmp_path / "model"))


def test_damage_to_any_file_is_refused_by_name(model):
    for path in sorted(path for path in model.rglob("*") if path.is_file()):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=f"damaged: .*{path.name}"):
            package.load_model(model)
        path.unlink()
        with pytest.raises(InputError, match=f"{path.name} is missing|not a radnet model"):
            package.load_model(model)
        path.write_bytes(content)


def test_the_segmenter_of_format_1_draws_the_masks_that_it_did(tmp_path):
    paths = {
        "checkpoint": FORMAT_1 / "images" / "model",
        "input": FORMAT_1 / "images" / "cohort.csv",
    }
    assert radnet("segment", **paths, out=tmp_path) == 0
    assert read(tmp_path, "cases")[["dice_wt", "dice_tc"]].min().min() > 0.99


def test_an_encoder_of_format_1_goes_on_seeing_the_intensities_that_it_learned_from():
    for normalise in (True, False):
        study = {"protocol": {"normalise": normalise}, "features": {}, "pretrained": {"pixels": 32}}
        assert migrated_inputs(study, 1)["pretrained"]["z_scored"] == normalise
