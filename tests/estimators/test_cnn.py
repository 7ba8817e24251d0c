"""The CNN's networks, what it sees, its weight in a vote, and its training on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from radnet.estimators.cnn import CrossFittedCnn, new_cnn
from radnet.estimators.estimator import Estimator
from radnet.explain.images import image_maps, networks_on
from radnet.explain.score import ExplainedScore
from radnet.explain.shapley import shapley_values
from radnet.features.crop import lesion_crop
from radnet.features.table import FeatureTable, parse_features
from radnet.files import read_json
from radnet.model.migration import migrated_classifier
from tests.pretend_gpu import pretend_gpu
from tests.support import classifier, planted

IMAGES = {"channels": ("ct",), "regions": ("lesion",)}
BRIEF = ("deep=cnn", "deep.crop_voxels=16", "deep.width=4", "deep.folds=2", "deep.epochs=1")
METHODS = ["gradcam", "integrated_gradients", "lime"]


def study(rows, margin_mm=0, effect=1.5):
    table, outcome = planted(rows, 3, effect=effect)
    lesion = np.zeros((1, 12, 12, 12), dtype=bool)
    lesion[0, 3:8, 3:9, 4:9] = True
    images = np.random.default_rng(0).normal(size=(rows, *lesion.shape))
    crops = np.stack([lesion_crop(image, lesion, 1.0, 16, 16, margin_mm) for image in images])
    ids, sites = table.index.to_series(), table["f0"] * np.nan
    return FeatureTable(table, parse_features(table, ()), ids, sites, crops), outcome


def reopened(model, folder, version=4, without=()):
    model.save(folder)
    content = read_json(folder / "classifier.json")
    for key in without:
        del content["settings"]["cnn"][key]
    return Estimator.load(folder, migrated_classifier(content, "y", version), ())


@pytest.mark.parametrize(
    ("network", "dimensions", "name"),
    [
        ("small", 2, "logistic"),
        ("small", 2, "dnn"),
        ("small", 3, "logistic"),
        ("resnet", 2, "logistic"),
        ("resnet", 3, "dnn"),
        ("densenet", 3, "logistic"),
    ],
)
def test_a_network_trains_on_a_gpu_without_waiting_and_predicts_on_a_cpu(
    network, dimensions, name, tmp_path, monkeypatch
):
    # The pretend GPU computes on the CPU, where oneDNN's bfloat16 fails on maps of one voxel.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    shape = f"deep.network={network}", f"deep.dimensions={dimensions}", "deep.margin_mm=2"
    joint = "models.dnn.seeds=2", "models.dnn.epochs=1"
    model = classifier(f"model={name}", *BRIEF, *shape, *joint, **IMAGES).set_params(device="cuda")
    samples, outcome = study(8, margin_mm=2)
    with pretend_gpu() as gpu:
        model.fit(samples, outcome)
        # Two networks of four steps. The first step of each follows the copying of its data.
        assert len(gpu.steps) == 8 and not any(gpu.steps[1:4] + gpu.steps[5:])
        trained, networks = gpu.operations, networks_on(model.cnns[:1], "cuda")
        on_gpu = image_maps(networks, samples.crops[0], 1, ["ct"], METHODS, 0)
        assert gpu.operations > trained
    opened = reopened(model, tmp_path / "link")
    np.testing.assert_allclose(opened.predict_proba(samples), model.predict_proba(samples), 1e-5)
    on_cpu = image_maps(opened.cnns[:1], samples.crops[0], 1, ["ct"], METHODS, 0)
    assert len(on_cpu) == 3 and on_cpu["ct", "integrated_gradients"].any()
    for key, values in on_cpu.items():
        assert values.shape == (16, 16, 16) and not values[samples.crops[0, -1] == 0].any()
        np.testing.assert_allclose(on_gpu[key], values, atol=1e-5)


def test_the_default_network_is_full_size_on_a_gpu():
    assert classifier("deep=cnn", **IMAGES).settings.cnn.network == "small"
    with pretend_gpu():
        settings = classifier("deep=cnn", **IMAGES).settings
        assert classifier("deep=cnn", "device=cpu", **IMAGES).settings.cnn.network == "small"
    assert (settings.cnn.network, settings.cnn.width) == ("resnet", 64)
    assert sum(weights.numel() for weights in new_cnn(settings).parameters()) > 14e6


def test_a_cnn_of_format_3_is_the_small_one_on_the_lesion_alone(tmp_path):
    samples, outcome = study(8)
    model = classifier("model=logistic", *BRIEF, **IMAGES).fit(samples, outcome)
    opened = reopened(model, tmp_path / "link", 3, ("network", "dimensions", "margin_mm"))
    np.testing.assert_allclose(opened.predict_proba(samples), model.predict_proba(samples), 1e-5)


def test_the_margin_does_not_show_where_the_scan_was_cut():
    image, lesion = np.random.default_rng(0).normal(size=(1, 20, 30, 30)), np.zeros((1, 20, 30, 30))
    lesion[0, 5:11, 9:15, 12:18] = 1

    def cut(*box, values=image):
        return lesion_crop(values[:, *box], lesion[:, *box] > 0, 1.0, 16, 16, margin_mm=3)

    whole = cut(np.s_[:], np.s_[:], np.s_[:])
    np.testing.assert_array_equal(cut(np.s_[5:11], np.s_[6:18], np.s_[9:21]), whole)
    np.testing.assert_allclose(whole[0, 5:11, 2, 5:11], image[0, 5:11, 6, 12:18], atol=2e-3)
    # A square of 6, its four sides 3 wide, and the 4 voxels of each corner that lie within 3 mm.
    assert whole[2].sum(dtype=float) == 6 * (36 + 4 * 18 + 4 * 4)
    # Where the scan ends within the margin, the outline is the same and nothing is left blank.
    tight = cut(np.s_[5:11], np.s_[9:15], np.s_[12:19], values=image + 100)
    np.testing.assert_array_equal(tight[1:], whole[1:])
    assert (tight[0][tight[2] > 0] > 90).all()


def test_a_2d_cnn_finds_and_maps_what_lies_around_the_lesion():
    samples, outcome = study(40, margin_mm=3)
    lesion, margin = samples.crops[0, 1] > 0, samples.crops[0, 2] > 0.99
    margin &= ~lesion
    samples.crops[:, 0, margin] += 2 * outcome[:, None]
    shape = "deep.dimensions=2", "deep.margin_mm=3", "deep.epochs=15"
    cnn = CrossFittedCnn(classifier(*BRIEF[:-1], *shape, **IMAGES).settings)
    scores = cnn.fit(samples.crops, outcome, np.arange(40), "cpu")
    assert scores[outcome == 1].min() > scores[outcome == 0].max()
    maps = image_maps(cnn.networks, samples.crops[1], 1, ["ct"], METHODS[:2], 0)
    evidence = maps["ct", "integrated_gradients"]
    assert evidence[margin].sum() > 3 * abs(evidence[lesion].sum())
    assert not maps[None, "gradcam"][~lesion.any(axis=(1, 2))].any()


@pytest.fixture
def reads_a_voxel(monkeypatch):
    """In place of each CNN, one whose log-odds are the crop's first voxel."""

    class Reader:
        def __init__(self, *_):
            pass

        def logits(self, crops):
            return np.outer(crops[:, 0, 0, 0, 0], [0.0, 1.0])

    monkeypatch.setattr(CrossFittedCnn, "_fit_one", Reader)


@pytest.mark.parametrize(
    "model",
    [
        ["model=auto"],
        ["model=logistic"],
        ["model=xgboost", "select=anova"],
        ["model=ensemble", "model.method=stacking", "model.members=[logistic,lda]"],
    ],
)
def test_a_cnn_that_does_not_help_leaves_the_model_as_it_was(reads_a_voxel, model):
    samples, outcome = study(80)
    samples.crops[:, 0, 0, 0, 0] = np.random.default_rng(1).normal(0, 5, 80)
    fitted = classifier("deep=cnn", *model, **IMAGES).fit(samples, outcome)
    without = classifier(*model, **IMAGES).fit(replace(samples, crops=None), outcome)
    assert fitted.ignores_cnn
    np.testing.assert_array_equal(fitted.predict_proba(samples), without.predict_proba(samples))
    output, cases = ExplainedScore(fitted, 1), fitted.inputs(samples)[:2]
    values = np.array(list(shapley_values(output, cases, 1, 0)))
    assert not values[:, -1].any()
    np.testing.assert_allclose(values.sum(axis=1), output.score(cases) - output.base, atol=1e-4)


def test_a_single_classifier_takes_the_score_of_a_cnn_that_helps(reads_a_voxel):
    samples, outcome = study(80, effect=0.3)
    samples.crops[:, 0, 0, 0, 0] = np.random.default_rng(1).normal(4 * outcome - 2, 1)
    model = classifier("deep=cnn", "model=logistic", **IMAGES).fit(samples, outcome)
    assert not model.ignores_cnn
    assert (model.predict(samples) == outcome).mean() > 0.9


@pytest.mark.parametrize("helps", [False, True])
def test_joint_networks_give_the_cnn_a_weight_only_if_it_helps(helps):
    samples, outcome = study(60, effect=0 if helps else 2)
    samples.crops[:, 0] += 3 * helps * outcome[:, None, None, None] * samples.crops[:, 1]
    dnn = "model=dnn", "model.seeds=2"
    model = classifier(*BRIEF[:3], *dnn, **IMAGES).fit(samples, outcome)
    without = classifier(*dnn, **IMAGES).fit(replace(samples, crops=None), outcome)
    same = np.allclose(model.predict_proba(samples), without.predict_proba(samples), atol=1e-6)
    assert model.ignores_cnn == same != helps


def test_a_cnn_that_helps_gets_a_weight_and_its_part_of_the_explanation(reads_a_voxel):
    samples, outcome = study(80, effect=1.0)
    samples.crops[:, 0, 0, 0, 0] = np.random.default_rng(1).normal(2 * outcome - 1, 1)
    model = classifier("deep=cnn", **IMAGES).fit(samples, outcome)
    share = model.head_.blend.cnn_share
    assert 0 < share < 1
    output, cases = ExplainedScore(model, 1), model.inputs(samples)[:2]
    values = np.array(list(shapley_values(output, cases, 1, 0)))
    expected = share * (cases[:, -1] - model.background_[:, -1].mean())
    np.testing.assert_allclose(values[:, -1], expected, atol=1e-5)
    np.testing.assert_allclose(values.sum(axis=1), output.score(cases) - output.base, atol=1e-4)
