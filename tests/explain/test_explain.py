import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch

from radnet.estimators.cnn import new_cnn
from radnet.explain.agreement import compare, nogueira
from radnet.explain.attributions import Attributions, explain
from radnet.explain.deletion import deletion
from radnet.explain.images import image_maps
from radnet.explain.score import ExplainedScore
from radnet.explain.stability import Variations
from radnet.explain.sums import correlated_clusters, summed
from radnet.explain.walk import scores_along
from radnet.features.table import FeatureTable, parse_features
from radnet.report.names import feature_name
from tests.estimators.test_estimators import MODELS, label
from tests.support import classifier, planted, read, settings, train_table, write_table


def explained(model, table, *overrides):
    return explain(model, FeatureTable.of(table, ()), settings(*overrides).explain, 0)


def enumerated(question, case):
    """Shapley values from their definition, over all subsets."""
    count, values = len(case), np.zeros(len(case))
    for subset in map(np.array, itertools.product([False, True], repeat=count)):
        worth, size = (
            question.score(np.where(subset, case, question.background)).mean(),
            subset.sum(),
        )
        joins = 1 / (count * math.comb(count - 1, size - 1)) if size else 0
        leaves = 1 / (count * math.comb(count - 1, size)) if size < count else 0
        values += worth * np.where(subset, joins, -leaves)
    return values


EXACT = ("logistic", "lda", "perceptron", "tree", "forest", "extra_trees", "xgboost")
EXACT_FOR_TWO = ("gradient_boosting", "lightgbm")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("overrides", MODELS, ids=label)
def test_shap_equals_enumeration_and_every_method_finds_the_planted_features(overrides, classes):
    table, outcome = planted(120, 6, classes, effect=2.5)
    model = classifier(*overrides, classes=classes).fit(table, outcome)
    new = planted(9, 6, classes, effect=2.5, seed=1)[0]
    name = overrides[0][6:]
    # Neighbours interact in every order, so their estimate needs more permutations to settle.
    found = explained(model, new, f"explain.shap_permutations={30 if name == 'knn' else 6}")
    exact = name in EXACT or (classes == 2 and name in EXACT_FOR_TWO)
    for row, case in enumerate(model.inputs(FeatureTable.of(new, ()))[:2]):
        question = ExplainedScore(
            model, model.settings.outcome.classes.index(found.cases["class"][row])
        )
        expected = enumerated(question, case)
        tolerance = 1e-5 if exact else 0.1 * np.abs(expected).max()
        np.testing.assert_allclose(found.by_method["shap"].loc[row], expected, atol=tolerance)
    assert found.gap("shap").max() < 1e-3
    assert len(found.by_method) == (5 if name in ("dnn", "mlp") else 2)
    for method, values in found.by_method.items():
        assert set(values.abs().mean().nlargest(2).index) == {"f0", "f1"}, method
        if method in ("integrated_gradients", "deeplift"):
            assert found.gap(method).max() < 0.03 * values.abs().sum(axis=1).mean()


def test_lime_gives_contributions_which_for_a_linear_model_are_the_shapley_values():
    table, outcome = planted(80, 8)
    table["sex"] = np.where(outcome + np.arange(80) % 3 > 1, "f", "m")
    found = explained(
        classifier("model=logistic", "calibration=sigmoid").fit(table, outcome), table[:5]
    )
    assert list(found.by_method["lime"]) == list(table)
    np.testing.assert_allclose(found.by_method["lime"], found.by_method["shap"], atol=0.02)
    assert (found.cases["lime_r2"] > 0.999).all()


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_lime_equals_the_lime_package(model):
    from lime.lime_tabular import LimeTabularExplainer

    table, outcome = planted(80, 30)
    fitted = classifier(f"model={model}").fit(table, outcome)
    question, found = ExplainedScore(fitted, 1), explained(fitted, table[:2])
    for row, case in enumerate(fitted.inputs(FeatureTable.of(table[:2], ()))):
        options = {"discretize_continuous": False, "feature_selection": "none", "random_state": 0}
        theirs = LimeTabularExplainer(question.background, "regression", **options)
        result = theirs.explain_instance(case, question.score, num_features=30, num_samples=2000)
        slopes = np.array([slope for _, slope in sorted(result.local_exp[1])])
        expected = slopes * (case - theirs.scaler.mean_) / theirs.scaler.scale_
        np.testing.assert_allclose(found.by_method["lime"].loc[row], expected, atol=1e-4)
        assert found.cases["lime_r2"][row] == pytest.approx(result.score, abs=1e-4)


def test_lime_finds_the_planted_features_among_more_than_its_surrogate_takes(monkeypatch):
    monkeypatch.setattr("radnet.explain.surrogate._MOST_INPUTS", 20)
    table, outcome = planted(80, 200, effect=2.5)
    lime = explained(classifier("model=auto").fit(table, outcome), table[:6]).by_method["lime"]
    assert (lime != 0).any().sum() == 20
    assert set(lime.abs().mean().nlargest(2).index) == {"f0", "f1"}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_walk_scores_as_its_rows_do(classes, monkeypatch):
    monkeypatch.setattr("radnet.explain.walk._CELLS_AT_ONCE", 300)
    members = "model.members=[logistic,svm,xgboost,lightgbm,tree]"
    steps = ("select=anova", "calibration=sigmoid", "balance=weights", "inner_folds=2")
    few = ("models.xgboost.n_estimators=5", "models.lightgbm.n_estimators=5")
    table, outcome = planted(60, 70, classes)
    model = classifier("model=ensemble", members, *steps, *few, classes=classes).fit(table, outcome)
    question, (start, end) = ExplainedScore(model, 1), model.inputs(FeatureTable.of(table[:2], ()))
    turn = np.random.default_rng(0).permutation(len(start))
    rows = np.where(turn < np.arange(len(turn) + 1)[:, None], end, start)
    np.testing.assert_allclose(
        scores_along(question, start, end, turn), question.score(rows), atol=1e-6
    )


def test_agreement_on_a_case_worked_by_hand():
    first = pd.DataFrame([[4, -3, 2, 1]], columns=list("abcd"))
    second = pd.DataFrame([[4, 1, 3, 2]], columns=list("abcd"))
    found = compare(first, second, top=2).set_index("measure")
    # Tops are a, b and a, c. Of a, b, c the signs differ for b. Ranks differ by 0, 2, 1, 1.
    assert list(found["value"]) == pytest.approx([1 / 2, 2 / 3, 1 - 6 * 6 / (4 * 15)])
    assert list(found["chance"]) == [0.5, 0.5, 0]


def test_nogueiras_index_on_cases_worked_by_hand_and_by_chance():
    assert nogueira([{"a", "b"}] * 3, 10) == pytest.approx((1, 1, 1))
    # b and c each have a sample variance of 1/2, so the mean over four features is 1/4.
    assert nogueira([{"a", "b"}, {"a", "c"}], 4)[0] == pytest.approx(1 - (1 / 4) / (1 / 2 * 1 / 2))
    random, chances = np.random.default_rng(0), np.r_[[0.9] * 5, [0.1] * 25]
    share = chances.mean()
    truth = 1 - (chances * (1 - chances)).mean() / (share * (1 - share))
    draws = (random.random((40, 30)) < chances for _ in range(300))
    found = np.array([nogueira([set(np.flatnonzero(row)) for row in rows], 30) for rows in draws])
    assert np.mean((found[:, 1] < truth) & (truth < found[:, 2])) == pytest.approx(0.95, abs=0.04)


def test_deleting_the_top_features_of_a_linear_model_removes_their_contributions():
    table, outcome = planted(80, 20)
    model = classifier("model=logistic").fit(table, outcome)
    found = explained(model, table[:4])
    rows = deletion(model, FeatureTable.of(table[:4], ()), found, 3, 0).query("method == 'shap'")
    pushes = found.by_method["shap"].mul(np.sign(found.by_method["shap"].sum(axis=1)), axis=0)
    np.testing.assert_allclose(rows["value"], np.sort(pushes, axis=1)[:, -3:].sum(axis=1))
    assert (rows["value"] > rows["chance"]).all()


def test_correlated_features_that_trade_credit_hold_up_as_one_cluster():
    table = planted(100, 6)[0].assign(twin=lambda t: -(t["f0"] ** 3))
    main = pd.DataFrame(0.01, range(3), table.columns).assign(f0=2.0, f2=1.0, f3=0.5)
    refit = main.assign(f0=0.0, twin=2.0, f2=0.0, f4=1.0)
    clusters = correlated_clusters(table, main.abs().mean())
    assert clusters["twin"] == "f0" and clusters.nunique() == 6
    assert summed(refit, clusters)["f0"].tolist() == [2, 2, 2]
    first, second = (
        Attributions({"shap": t, "lime": t}, "log-odds", None, {}) for t in (main, refit)
    )
    p = pd.Series({"f0": 1e-5, "f2": 1e-5, "f3": 0.5})
    for beats_chance in (True, False):
        rows = Variations(first, {"refit": [second]}).holding_up(clusters, p, beats_chance, 3)
        assert list(rows["feature"]) == ["f0", "f2", "f3"] and list(rows["refit"]) == [1, 0, 1]
        assert list(rows["holds"]) == [beats_chance, False, False]


@pytest.mark.parametrize("shuffled", [False, True])
def test_planted_features_hold_up_and_with_shuffled_labels_nothing_does(tmp_path, shuffled):
    table, outcome = planted(160, 60)
    outcome = np.random.default_rng(0).permutation(outcome) if shuffled else outcome
    path = write_table(tmp_path / "t.csv", table, outcome)
    assert (
        train_table(path, tmp_path / "out", "model=auto", "baselines=[xgboost]", "explain=default")
        == 0
    )
    for _, rows in read(tmp_path / "out", "robust_features").groupby("model"):
        assert set(rows.loc[rows["holds"], "feature"]) == (set() if shuffled else {"f0", "f1"})
    stability = read(tmp_path / "out", "stability")
    assert set(stability["source"]) == {
        "method",
        "seed",
        "refit",
        "classifier",
        "check",
        "faithfulness",
    }
    assert not stability.duplicated(["model", "method", "source", "measure"]).any()


def test_image_maps_point_at_a_planted_spot_and_change_when_the_weights_are_randomised():
    random, outcome = np.random.default_rng(0), np.arange(72) % 2
    crops = np.concatenate(
        [random.normal(size=(72, 2, 20, 20, 20)), np.ones((72, 1, 20, 20, 20))], axis=1
    )
    spots = np.zeros((72, 20, 20, 20), dtype=bool)
    for row, (z, y, x) in enumerate(random.integers(2, 13, (72, 3))):
        spots[row, z : z + 5, y : y + 5, x : x + 5] = outcome[row]
    crops[:, 1] += 3 * spots
    table = pd.DataFrame({"x": random.normal(size=72)})
    samples = FeatureTable(
        table,
        parse_features(table, ()),
        table.index.to_series(),
        table["x"] * np.nan,
        crops.astype(np.float16),
    )
    layout = {"channels": ("plain", "marked"), "regions": ("lesion",)}
    model = classifier("model=logistic", "deep=cnn", "deep.crop_voxels=20", **layout)
    model.fit(samples.take(np.arange(64)), outcome[:64])
    torch.manual_seed(0)
    methods = ["gradcam", "integrated_gradients", "lime"]
    for row in (65, 67, 69):
        trained, untrained = (
            image_maps(networks, samples.crops[row], 1, layout["channels"], methods, 0)
            for networks in (model.cnns, [new_cnn(model.settings).eval()])
        )
        for name in ((None, "gradcam"), ("marked", "integrated_gradients"), ("marked", "lime")):
            found = trained[name]
            assert found[spots[row]].mean() > 3 * np.abs(found[~spots[row]]).mean(), name
            assert np.abs(found - untrained[name]).sum() > 0.5 * np.abs(found).sum(), name
        on_spot = [trained[c, "integrated_gradients"][spots[row]].sum() for c in layout["channels"]]
        assert on_spot[1] > 5 * abs(on_spot[0])


@pytest.mark.parametrize(
    ("name", "readable"),
    [
        ("t1c.tc.original_glszm_ZoneVariance", "T1c, tumour core: zone size variance"),
        ("t1c.wt.original_shape_Maximum3DDiameter", "Whole tumour: maximum 3D diameter"),
        ("ct.nodule.wavelet-LLH_glcm_Contrast", "CT, nodule: contrast (GLCM, wavelet-LLH)"),
        ("flair.et.ith_score", "FLAIR, enhancing tumour: ITH score"),
        ("VOLUME_ET", "VOLUME_ET"),
    ],
)
def test_features_have_readable_names(name, readable):
    assert feature_name(name, parse_features([name], ())) == readable
