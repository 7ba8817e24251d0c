"""RadnetClassifier and FeatureExtractor in scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import radnet
from tests.support import located, planted


@pytest.mark.parametrize("model", ["auto", "logistic"])
def test_the_classifier_passes_scikit_learns_checks(model):
    check_estimator(radnet.RadnetClassifier(model=model))


def test_the_classifier_equals_the_model_that_train_fits():
    table, outcome = planted(80, 30)
    given = {"model": "svm", "select": "anova"}
    own = radnet.RadnetClassifier(settings={"select.anova.k": 5}, **given)
    ids = [f"c{row:02}" for row in range(80)]
    cohort = table.assign(case_id=ids, patient_id=ids)
    own.fit(cohort, outcome)
    results = radnet.train(
        cohort.assign(y=outcome),
        target="y",
        validation="none",
        explain="none",
        select__anova__k=5,
        **given,
    )
    np.testing.assert_allclose(own.predict_proba(cohort)[:, 1], results.predictions["prob_y_1"])
    assert len(own.selected_features_) == 5 and {"f0", "f1"} <= set(own.selected_features_)


def test_selection_in_cross_val_score_finds_nothing_in_noise():
    table, outcome = planted(100, 500, effect=0)
    model = radnet.RadnetClassifier("logistic", select="anova")
    assert cross_val_score(model, table, outcome, scoring="roc_auc").mean() < 0.62


def test_a_grid_search_tunes_it():
    table, outcome = planted(90, 200, effect=1.5)
    grid = {"settings": [{"select.anova.k": 2}, {"select.anova.k": 200}], "model": ["lda", "knn"]}
    search = GridSearchCV(radnet.RadnetClassifier(select="anova"), grid, scoring="roc_auc", cv=3)
    search.fit(table, np.array(["no", "yes"])[outcome])
    assert search.best_params_["settings"] == {"select.anova.k": 2} and search.best_score_ > 0.85
    assert set(pickle.loads(pickle.dumps(search)).predict(table)) == {"no", "yes"}


def test_ids_and_bookkeeping_are_no_predictors_and_text_must_be_named():
    table, outcome = planted(60, 4)
    table = table.assign(
        PatientID=outcome * 100 + np.arange(60),
        ID=outcome * 1000 + np.arange(60),
        sex=["f", "f", "m"] * 20,
    )
    table["diagnostics_Mask-original_VoxelNum"] = outcome
    with pytest.raises(ValueError, match="text in sex"), pytest.warns(UserWarning):
        radnet.RadnetClassifier("lda").fit(table, outcome)
    with pytest.warns(UserWarning, match="diagnostics"):
        model = radnet.RadnetClassifier("lda", clinical=["sex"]).fit(table, outcome)
    assert model.selected_features_ == ["f0", "f1", "f2", "f3", "sex"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "xgbost"}, "no model=xgbost"),
        ({"settings": {"validation": "cv"}}, "settings has validation"),
        ({"harmonize": "combat"}, "column called site"),
        ({"clinical": ["age"]}, "'age'"),
    ],
)
def test_a_setting_that_it_would_not_obey_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        radnet.RadnetClassifier(**given).fit(*planted(40))


def test_a_pipeline_goes_from_real_files_to_probabilities(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 80).rename(columns={"ct": "image"})
    params = {"binWidth": 20}
    extractor = radnet.FeatureExtractor(params, keep=["patient_id"], cache=tmp_path)
    pipeline = make_pipeline(extractor, radnet.RadnetClassifier("logistic"))
    folds = {"cv": StratifiedGroupKFold(3), "groups": table["patient_id"], "scoring": "roc_auc"}
    assert cross_val_score(pipeline, table, table["malignancy"], **folds).mean() > 0.8
    assert len(list(tmp_path.glob("radiomics/*/*/value.json"))) == 80

    found = extractor.fit_transform(table[5:7])
    assert found.index.tolist() == [5, 6] and "diameter_mm" not in found
    expected = radnet.extract_features(*table.loc[6, ["image", "mask"]], params)
    pd.testing.assert_series_equal(found.iloc[1, 1:].astype(float), pd.Series(expected, name=6))
    with pytest.raises(radnet.CaseError, match=r"row 6 .*absent"):
        extractor.transform(table[5:7].assign(mask=[table["mask"][5], "absent.nii.gz"]))


def test_a_site_or_category_is_the_same_as_an_integer_or_a_float():
    table, outcome = planted(90, 6)
    table = table.assign(site=np.arange(90) // 30, f0=table["f0"] + np.arange(90) // 30)
    model = radnet.RadnetClassifier("logistic", harmonize="combat").fit(table, outcome)
    expected = model.predict_proba(table)
    np.testing.assert_array_equal(model.predict_proba(table.astype(float)), expected)
    with pytest.warns(UserWarning, match="90 rows are not harmonised"):
        assert np.abs(model.predict_proba(table.assign(site=7)) - expected).max() > 0.01


def test_inner_folds_keep_a_patient_together_wherever_the_id_stands():
    table, outcome = planted(50, 10, effect=0)
    rows = np.repeat(np.arange(50), 4)
    table = table.iloc[rows].assign(patient_id=rows)
    named = table.assign(patient_name=range(200)).iloc[:, ::-1]
    for X in (table, table.set_index("patient_id"), named):
        model = radnet.RadnetClassifier("knn", search="grid").fit(X, outcome[rows])
        assert model.classifier_.leaderboard_[0]["inner_auc"] < 0.8
