"""The learned steps against outside references."""

import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_curve
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from radnet.cohort.outcome import Classes
from radnet.errors import InputError
from radnet.estimators.background import summarise
from radnet.estimators.learners import new_learner
from radnet.estimators.preprocessing import selection
from radnet.estimators.preprocessing.combat import Combat
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.estimators.preprocessing.groups import check_groups, kept_columns, kept_crop_channels
from radnet.estimators.rows import Rows, patient_splits
from radnet.estimators.scoring import best_threshold
from radnet.estimators.settings import CombatSettings, Groups, InputLayout, Step
from radnet.features.table import parse_features
from tests.support import classifier, planted


def rows_of(table, outcome):
    return Rows(
        table.to_numpy(),
        Classes("y", tuple("abc"[: outcome.max() + 1])),
        outcome,
        np.arange(len(table)),
        0,
    )


def test_the_encoder_uses_the_training_median_and_interquartile_range():
    table, _ = planted(31, 4)
    table.iloc[::4, 1] = np.nan
    encoder = Encoder.fit(table.assign(constant=5.0, empty=np.nan, sex=["f"] * 21 + ["m"] * 10))
    expected = np.c_[table.median(), stats.iqr(table, axis=0, nan_policy="omit", scale="normal")]
    np.testing.assert_allclose(list(encoder.numbers.values()), expected)
    new = table[:3].assign(sex=["M", "other", np.nan])
    found = encoder.transform(new)
    assert found[0, 1] == 0
    np.testing.assert_allclose(found[:, -2:], [[0, 1], [21 / 31, 10 / 31], [21 / 31, 10 / 31]])


def test_anova_and_the_t_test_equal_scipys():
    table, outcome = planted(60, 200, classes=3, effect=1)
    np.testing.assert_allclose(
        rows_of(table, outcome).feature_scores()[0],
        stats.f_oneway(*(table[outcome == k] for k in range(3))).statistic,
    )
    table, outcome = planted(60, 200, effect=1)
    p = stats.ttest_ind(table[outcome == 0], table[outcome == 1]).pvalue
    kept = selection.select(Step("ttest", {"p": 0.05}), rows_of(table, outcome))
    np.testing.assert_array_equal(kept, np.flatnonzero(p < 0.05))


def test_the_correlation_filter_leaves_no_pair_and_drops_nothing_else():
    table, outcome = planted(80, 300)
    copies = (
        table.iloc[:, :150].add_suffix("copy") * -2 + 0.3 * planted(80, 150, seed=1)[0].to_numpy()
    )
    table = pd.concat([table, copies], axis=1)
    kept = selection.select(Step("correlation", {"limit": 0.9}), rows_of(table, outcome))
    assert len(kept) == 300
    assert np.triu(table.iloc[:, kept].corr().abs(), 1).max() <= 0.9


@pytest.mark.parametrize("step", ["lasso", "rfe", "[correlation,ttest,rfe]"])
def test_selection_finds_the_planted_columns_and_lets_clinical_ones_pass(step):
    table, outcome = planted(200, 60, effect=1.5)
    model = classifier("model=logistic", f"select={step}", clinical=("f59",)).fit(table, outcome)
    assert {"f0", "f1", "f59"} <= set(model.sources) and len(model.sources) < 30


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("combat", {}),
        ("combat_nonparametric", {"parametric": False}),
        ("combat_no_eb", {"eb": False}),
    ],
)
def test_combat_equals_neurocombat(name, options, monkeypatch):
    # neuroCombat still uses this alias, which numpy has dropped.
    monkeypatch.setattr(np, "int", int, raising=False)
    random = np.random.default_rng(0)
    site, age = np.repeat([0, 1, 2], [20, 12, 9]), random.normal(size=41)
    values = random.normal(size=(41, 25)) * random.uniform(0.5, 2, (3, 25))[site]
    values += random.normal(1, 1, (3, 25))[site] + age[:, None]
    sites = pd.Series(site).astype(str)
    fitted = Combat.fit(
        values, age[:, None], sites, pd.Series(range(41)), CombatSettings(name, (), 3)
    )
    covariates = pd.DataFrame({"site": site, "age": age})
    theirs = neuroCombat(values.T, covariates, "site", continuous_cols=["age"], **options)["data"]
    np.testing.assert_allclose(fitted.transform(values, age[:, None], sites), theirs.T, atol=1e-4)


def test_combat_aligns_new_rows_and_leaves_unseen_and_tiny_sites_alone():
    random = np.random.default_rng(0)
    sites = pd.Series(["a"] * 100 + ["b"] * 100 + ["tiny"] * 2)
    values, new = random.normal(size=(2, 202, 10)) + 5 * (sites == "b").to_numpy()[:, None]
    nothing = np.empty((202, 0))
    fitted = Combat.fit(
        values, nothing, sites, pd.Series(range(202)), CombatSettings("combat", (), 3)
    )
    sites[201] = "unseen"
    found = fitted.transform(new, nothing, sites)
    assert abs(found[:100].mean() - found[100:200].mean()) < 0.2
    np.testing.assert_array_equal(found[200:], new[200:])


def test_svm_and_mlp_kept_as_arrays_score_as_scikit_learn_does():
    table, outcome = planted(60, 5)
    for params in ({"kernel": "rbf"}, {"kernel": "poly", "coef0": 1.0}, {"kernel": "linear"}):
        learner = new_learner(Step("svm", params), classifier().settings)
        learner.fit(rows_of(table, outcome))
        theirs = SVC(**params).fit(table, outcome).decision_function(table)
        np.testing.assert_allclose(learner.logits(table.to_numpy())[:, 1], theirs, atol=1e-9)
    params = {"solver": "lbfgs", "alpha": 5.0, "hidden_layer_sizes": [4, 3], "max_iter": 2000}
    learner = new_learner(Step("mlp", params), classifier().settings)
    learner.fit(rows_of(table, outcome))
    theirs = MLPClassifier(random_state=0, **params).fit(table, outcome).predict_proba(table)
    np.testing.assert_allclose(
        stats.logistic.cdf(learner.logits(table.to_numpy())[:, 1]), theirs[:, 1]
    )


@pytest.mark.parametrize("gamma", ["scale", "auto", 0.02])
def test_an_svm_on_a_wide_table_scores_as_libsvms_own_kernel_does(gamma):
    table, outcome = planted(60, 150)
    learner = new_learner(Step("svm", {"gamma": gamma}), classifier().settings)
    learner.fit(rows_of(3 * table, outcome))
    theirs = SVC(gamma=gamma).fit(3 * table, outcome).decision_function(2 * table)
    np.testing.assert_allclose(learner.logits(2 * table.to_numpy())[:, 1], theirs, atol=1e-6)


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_grid_search_scores_as_a_scikit_learn_pipeline_does(repeats):
    from benchmarks.search import plain_pipeline

    table, outcome = planted(80, 120, effect=0.8)
    model = classifier("model=logistic", "select=anova", "search=grid", f"inner_repeats={repeats}")
    model.fit(table, outcome)
    space = {
        "selectkbest__k": model.settings.select[0].space["k"],
        "logisticregression__C": model.settings.model.members["logistic"].space["C"],
    }
    pipeline = plain_pipeline(LogisticRegression(max_iter=2000))
    folds = [
        f
        for seed in range(repeats)
        for f in patient_splits(Classes("y", ("a", "b")), np.arange(80), outcome, 5, seed)
    ]
    theirs = GridSearchCV(pipeline, space, scoring="roc_auc", cv=folds).fit(table, outcome)
    ours = sorted(row["inner_auc"] for row in model.leaderboard_)
    np.testing.assert_allclose(ours, sorted(theirs.cv_results_["mean_test_score"]))


def test_every_setting_that_is_searched_for_lda_works_on_one_column():
    table, outcome = planted(60, 2, effect=3)
    model = classifier("model=lda", "search=grid").fit(table[["f0"]], outcome)
    assert min(row["inner_auc"] for row in model.leaderboard_) > 0.9


def test_best_takes_the_classifier_that_suits_the_problem():
    table, _ = planted(200, 3, effect=0)
    outcome = (table["f0"] * table["f1"] > 0).astype(int)
    model = classifier("model=best", "model.members=[logistic,svm,naive_bayes]").fit(table, outcome)
    assert list(model.head_.members) == ["svm"] == [model.leaderboard_[0]["member"]]


def test_thresholds_are_the_best_by_scikit_learns_measures():
    random = np.random.default_rng(0)
    positive = random.random(200) < 0.3
    risk = stats.logistic.cdf(random.normal(size=200) + positive - 1).round(2)
    false, true, _ = roc_curve(positive, risk, drop_intermediate=False)
    called = risk > best_threshold("youden", positive, risk)
    assert called[positive].mean() - called[~positive].mean() == pytest.approx((true - false).max())
    best = max(f1_score(positive, risk >= cut) for cut in risk)
    assert f1_score(positive, risk > best_threshold("f1", positive, risk)) == pytest.approx(best)


def test_calibration_mends_an_overconfident_model():
    (table, outcome), (new, truth) = planted(120, 60, effect=1), planted(2000, 60, effect=1, seed=1)
    raw, mended = (
        log_loss(
            truth,
            classifier("model=logistic", "model.C=100.0", option)
            .fit(table, outcome)
            .predict_proba(new),
        )
        for option in ("calibration=none", "calibration=sigmoid")
    )
    assert mended < 0.69 and mended < raw / 2


@pytest.mark.parametrize("balance", ["weights", "undersample", "oversample", "smote"])
def test_balancing_moves_probabilities_towards_the_rare_class(balance):
    table, _ = planted(300, 2, effect=0)
    outcome = (np.arange(300) % 10 == 0).astype(int)
    model = classifier("model=logistic", f"balance={balance}").fit(table, outcome)
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(0.5, abs=0.06)


COLUMNS = [
    "age",
    "t1c.wt.original_shape_Sphericity",
    "t1c.wt.ith_score",
    "t1c.tc.wavelet-LLH_glcm_Id",
    "flair.wt.original_firstorder_Mean",
]
FEATURES = list(parse_features(COLUMNS, ["age"]).values())
LAYOUT = InputLayout(("age",), ("t1c", "flair"), ("wt", "tc"))


@pytest.mark.parametrize(
    ("groups", "columns", "cnn"),
    [
        (Groups(), [0, 1, 2, 3, 4], ([0, 1], [2, 3])),
        (Groups(only=("clinical", "ith")), [0, 2], ([], [2])),
        (Groups(only=("t1c",)), [2, 3], ([0], [2, 3])),
        (Groups(only=("t1c.radiomics", "shape")), [1, 3], ([], [2])),
        (Groups(without=("flair", "tc")), [0, 1, 2], ([0], [2])),
        (Groups(without=("deep", "wavelet", "*Mean")), [0, 1, 2], ([], [2])),
    ],
)
def test_a_group_is_switched_off_for_the_table_and_for_the_cnn(groups, columns, cnn):
    assert kept_columns(FEATURES, groups) == [COLUMNS[index] for index in columns]
    assert kept_crop_channels(groups, LAYOUT) == cnn


def test_a_constant_column_scores_nothing_and_a_perfect_one_most():
    table, outcome = planted(41, 3)
    f, p = rows_of(table.assign(constant=0.1, perfect=0.3 * outcome + 7), outcome).feature_scores()
    assert (f[3], p[3]) == (0, 1) and f.argmax() == 4 and p[4] == 0 and np.isfinite(f).all()


def test_a_mistyped_group_is_refused():
    with pytest.raises(InputError, match="group 'flare'"):
        check_groups(FEATURES, Groups(without=("flare",)), LAYOUT, True)


def test_the_background_keeps_the_means_and_holds_no_patient():
    table, outcome = planted(50, 6)
    background = summarise(table.to_numpy(), outcome)
    np.testing.assert_allclose(background.mean(axis=0), table.mean())
    np.testing.assert_allclose(background.std(axis=0), table.std(), rtol=0.1)
    assert not np.isin(background, table).any()
