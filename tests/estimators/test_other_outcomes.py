"""One battery for every model and learned step of survival and regression."""

from dataclasses import replace

import numpy as np
import pytest

from radnet.cohort.outcome import Regression, Survival
from radnet.errors import InputError
from radnet.estimators.estimator import Estimator
from radnet.explain.attributions import explain
from radnet.features.table import FeatureTable, parse_features
from radnet.files import read_json
from tests.pretend_gpu import pretend_gpu
from tests.support import classifier, followed, settings

OUTCOMES = {"event=dead": Survival("t", "dead", horizons=(12,)), "task=regression": Regression("y")}
SMALL = ("models.forest.n_estimators=20", "models.extra_trees.n_estimators=20", "inner_folds=3")
SMALL += ("models.dnn.seeds=2",)
MODELS = ("auto", "LINEAR", "xgboost", "forest", "extra_trees", "tree", "dnn", "best", "ensemble")
STEPS = [
    ("model=LINEAR", "model.l1_ratio=0.5"),
    ("model=LINEAR", "model.ranks=true", "model.emphasis=1", "search=grid", "model.alpha=0.01"),
    ("model=LINEAR", "select=[correlation,ttest,lasso,anova]", "harmonize=combat"),
    ("model=LINEAR", "select=rfe", "select.rfe.ranker=linear"),
    ("model=ensemble", "model.method=stacking", *SMALL),
]


def new(task, overrides, **layout):
    linear = "cox" if task == "event=dead" else "linear"
    words = [word.replace("LINEAR", linear) for word in overrides]
    return classifier(task, *words, outcome=OUTCOMES[task], **layout)


def cohort(task, rows, seed):
    """The samples, the truth, and the signal on the scale that a model should predict."""
    table, truth, signal = followed(rows, 8, seed=seed)
    samples = FeatureTable.of(table.assign(site=np.resize(["a", "b"], rows)), ())
    if task == "event=dead":
        return samples, truth, signal
    # Far from a mean of 0 and a spread of 1.
    signal = 5000 + 300 * signal
    return samples, signal + np.random.default_rng(seed + 9).normal(0, 150, rows), signal


def reopened(model, folder):
    model.save(folder)
    return Estimator.load(folder, read_json(folder / "classifier.json"), ())


@pytest.mark.parametrize("task", OUTCOMES)
@pytest.mark.parametrize(
    "overrides",
    [*((f"model={name}", *SMALL) for name in MODELS), *STEPS],
    ids=lambda words: " ".join(word for word in words if word not in SMALL),
)
def test_a_model_learns_on_the_right_scale_is_explained_and_reopens(task, overrides, tmp_path):
    (samples, truth, _), (others, _, signal) = cohort(task, 200, 0), cohort(task, 300, 1)
    model = new(task, overrides).fit(samples, truth)
    scores = model.predict_proba(others)
    assert np.corrcoef(scores[:, 0], signal)[0, 1] > 0.7
    assert np.polyfit(scores[:, 0], signal, 1)[0] == pytest.approx(1.15, abs=0.45)
    assert abs(scores[:, 0].mean() - signal.mean()) < 0.2 * signal.std()
    if task == "event=dead":
        assert np.abs(scores[:, 1] - np.exp(-12 / 20 * np.exp(signal))).mean() < 0.18
        assert model.decide(scores).mean() == pytest.approx(0.5, abs=0.15)
    assert reopened(model, tmp_path / "link").predict_proba(others) == pytest.approx(scores)
    found = explain(model, others.take(np.arange(4)), settings().explain, 0)
    assert found.cases["score"].to_numpy() == pytest.approx(scores[:4, 0], abs=1e-3 * signal.std())
    assert found.gap("shap").max() < 1e-3 * signal.std()
    assert found.by_method["shap"].abs().mean().idxmax() in ("f0", "f1")


@pytest.mark.parametrize("task", OUTCOMES)
@pytest.mark.parametrize("name", ["dnn", "auto"])
def test_the_cnn_learns_what_only_the_images_show(task, name, tmp_path):
    def imaged(rows, seed):
        samples, truth, signal = cohort(task, rows, seed)
        crops = np.random.default_rng(seed).normal(size=(rows, 2, 16, 16, 16)).astype(np.float32)
        crops[:, 0] += ((signal - signal.mean()) / signal.std()).reshape(-1, 1, 1, 1)
        crops[:, 1] = 1
        noise = samples.table[["f5", "f6"]]
        features = parse_features(noise, ())
        return FeatureTable(noise, features, samples.patients, samples.sites, crops), truth, signal

    small = "deep=cnn", "deep.crop_voxels=16", "deep.width=4", "deep.dimensions=2", "deep.folds=2"
    words = f"model={name}", *small, "deep.epochs=8", "models.dnn.epochs=8", *SMALL
    (samples, truth, _), (others, _, signal) = imaged(80, 0), imaged(60, 1)
    model = new(task, words, channels=("ct",), regions=("lesion",)).fit(samples, truth)
    scores = model.predict_proba(others)
    assert np.corrcoef(scores[:, 0], signal)[0, 1] > 0.75
    assert np.abs(scores[:, 0] - signal).mean() < 0.6 * signal.std()
    assert reopened(model, tmp_path / "link").predict_proba(others) == pytest.approx(scores, 1e-4)
    assert (
        explain(model, others.take(np.arange(2)), settings().explain, 0).gap("shap").max()
        < 1e-3 * signal.std()
    )


@pytest.mark.parametrize("task", OUTCOMES)
def test_the_loss_never_waits_for_a_gpu(task):
    samples, truth, _ = cohort(task, 20, 0)
    samples = replace(samples, crops=np.ones((20, 2, 16, 16, 16), np.float16))
    cnn = "deep=cnn", "deep.network=small", "deep.crop_voxels=16", "deep.width=2"
    words = "model=dnn", "model.seeds=2", "model.epochs=1", *cnn
    model = new(task, words, channels=("ct",), regions=("lesion",)).set_params(device="cuda")
    with pretend_gpu() as gpu:
        model.fit(samples, truth)
    assert len(gpu.steps) == 8 and not any(gpu.steps[1:4] + gpu.steps[5:])
    assert np.isfinite(model.predict_proba(samples)).all()


def test_one_censored_patient_and_a_time_of_0_are_learned_from():
    samples, truth, signal = cohort("event=dead", 60, 0)
    truth[:, 1], truth[0], truth[1] = 1, (0, 0), (0, 1)
    model = new("event=dead", ("model=ensemble", *SMALL)).fit(samples, truth)
    assert np.corrcoef(model.predict_proba(samples)[:, 0], signal)[0, 1] > 0.6


def test_a_model_for_classes_is_refused_with_those_that_suit():
    with pytest.raises(InputError, match=r"svm is for classification.* Use auto, cox, dnn"):
        new("event=dead", ("model=svm", *SMALL)).fit(*cohort("event=dead", 30, 0)[:2])
