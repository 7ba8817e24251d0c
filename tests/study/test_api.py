"""The Python API: the same results as the commands, DataFrames, and nothing written unasked."""

import gc
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import radnet
from radnet.settings.keywords import from_keywords
from tests.support import located, planted, read, write_table
from tests.support import radnet as command

LEAN = {"explain": "none", "incremental": "none", "figures": False, "workers": 1}


@pytest.fixture
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "t.csv", *planted(80, 8))


def test_python_and_the_command_give_the_same_results(shared_data, tmp_path):
    path = shared_data / "tables" / "ucsf_glioma.csv"
    words = "data=table", "data.clinical=[age,sex]", "target=idh", "model=xgboost", "seed=3"
    assert (
        command("train", *words, f"data.table={path}", "model.max_depth=2", out=tmp_path / "a") == 0
    )
    given = {"target": "idh", "data__clinical": ["age", "sex"], "seed": 3, **LEAN}
    results = radnet.train(pd.read_csv(path), model={"name": "xgboost", "max_depth": 2}, **given)
    saved = results.save(tmp_path / "b")
    for name in ("predictions", "metrics", "features", "cases"):
        expected = read(tmp_path / "a", name)
        pd.testing.assert_frame_equal(read(saved, name), expected)
        numbers = expected.select_dtypes("number").dropna(axis=1, how="all")
        np.testing.assert_allclose(getattr(results, name)[list(numbers)].astype(float), numbers)
    assert {p.name for p in saved.rglob("*")} == {p.name for p in (tmp_path / "a").rglob("*")}


def test_nothing_is_written_until_asked_and_saving_replaces_nothing(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = radnet.train(table, target="outcome", model="logistic", **LEAN)
    results.model.predict(table)
    assert isinstance(results.plot("roc"), Figure) and not list(tmp_path.iterdir())
    with pytest.raises(radnet.InputError, match="Name the folder"):
        results.save()
    results.save("run")
    with pytest.raises(radnet.InputError, match="overwrite=true"):
        results.save("run")
    results.save("run", overwrite=True)
    pd.testing.assert_frame_equal(
        radnet.load_model("run").predict(table), results.model.predict(table)
    )
    radnet.train(table, target="outcome", model="logistic", out="other", **LEAN)
    assert (tmp_path / "other" / "report.html").exists()


def test_results_show_their_summary_with_users_text_as_text(table):
    frame = pd.read_csv(table).replace({"outcome": {"yes": "<b>yes"}})
    results = radnet.train(frame, target="outcome", positive="<b>yes", model="lda", **LEAN)
    auc = results.metrics.query("metric == 'auc' and split == 'test'")["value"].item()
    assert f"{auc:.3f}" in repr(results) and f"{auc:.3f}" in results._repr_html_()
    assert "&lt;b&gt;yes" in results._repr_html_() and "<b>" not in results._repr_html_()
    assert results.plot("calibration")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(radnet.InputError, match=r"no plot 'beeswarm'.*roc_outcome"):
        results.plot("beeswarm")


def test_warnings_have_a_kind_and_are_issued(table):
    frame = pd.read_csv(table).assign(
        site=lambda rows: rows["outcome"].map({"no": "A", "yes": "B"})
    )
    with pytest.warns(UserWarning, match="confounded with site"):
        results = radnet.train(frame, target="outcome", model="logistic", **LEAN)
    assert [(one.kind, one.target) for one in results.warnings] == [("site", "outcome")]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"modle": "svm"}, "no setting 'modle'"),
        ({"model": "xgbost"}, "no model=xgbost"),
        ({"model": "svm", "model__c": 2}, "no setting c"),
        ({"model__depth": 2}, "model.depth"),
        ({"seed": -1}, "seed is -1"),
        ({"segmenter": "manual"}, "there are no images"),
        ({"overwrite": True}, "there is no out"),
        ({"data__table": "other.csv"}, "given twice"),
        ({"subgroups": {"a"}}, "subgroups is a set"),
        ({"model": LogisticRegression}, "an instance"),
        ({"out": False}, "out is False"),
        ({"model": LogisticRegression(), "search": "grid"}, "needs model.space"),
        ({"model": "svm", "links__outcome__model": "lda"}, "link names its model"),
        ({"model": PCA()}, "neither predict_proba"),
    ],
)
def test_a_wrong_keyword_is_an_exception_that_names_it(table, keywords, message):
    with pytest.raises(radnet.InputError, match=message):
        radnet.train(table, target="outcome", **keywords)


@pytest.mark.parametrize("text", ["007", "a,b", "[x]", "it's", "${seed}", "null", "a=b c", "é\\"])
def test_text_in_a_keyword_stays_text(text):
    settings = from_keywords("train", {"target": text, "data__clinical": [text]}, data="table")
    assert settings.target == settings.data.clinical == (text,)


def test_an_experiment_and_a_users_preset_work_from_python(tmp_path):
    settings = from_keywords("train", {"experiment": "lung_ith", "budget": "quick"})
    assert settings.segmenter.name == "lung_nodule" and settings.search.trials == 2
    for spacing in (2, 3):
        (tmp_path / "mine.yaml").write_text(f"channels: {{ct: ct}}\nspacing: {spacing}")
        assert from_keywords("extract", {"data": tmp_path / "mine.yaml"}).data.spacing == spacing


def test_a_users_own_hydra_application_can_call_radnet(table):
    import hydra

    with hydra.initialize(None, version_base="1.3"):
        assert len(radnet.train(table, target="outcome", model="lda", seed=11, **LEAN).metrics)
        assert hydra.compose(overrides=["+a=1"]).a == 1


def test_a_users_estimator_is_tuned_explained_and_saved(table, tmp_path):
    own = make_pipeline(PCA(4), LinearSVC())
    given = {"model.space.linearsvc__C": [0.01, 1.0], "search": "grid", "explain__cases": 2}
    results = radnet.train(table, target="outcome", model=own, workers=1, figures=False, **given)
    assert not hasattr(own[0], "components_") and len(results.tables["leaderboard"]) == 2
    assert results.metrics.query("metric == 'auc'")["value"].min() > 0.8
    assert set(results.metrics["model"]) == {"Pipeline"}
    assert set(results.attributions["method"]) == {"shap", "lime"}
    results.save(tmp_path)
    assert "LinearSVC" in (tmp_path / "report.html").read_text()
    pd.testing.assert_frame_equal(
        radnet.load_model(tmp_path).predict(table), results.model.predict(table)
    )


def test_a_users_estimator_gives_what_the_same_one_of_radnets_does(table):
    own = radnet.train(
        table, target="outcome", model=LogisticRegression(C=0.05, max_iter=2000), **LEAN
    )
    named = radnet.train(table, target="outcome", model="logistic", **LEAN)
    np.testing.assert_allclose(
        own.predictions["prob_outcome_yes"], named.predictions["prob_outcome_yes"]
    )


class Centroids(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.centres_ = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])
        return self

    def decision_function(self, X):
        return -((X[:, None] - self.centres_) ** 2).sum(axis=2)


def test_a_class_of_the_users_is_loaded_only_if_they_trust_it(table, tmp_path):
    with pytest.warns(UserWarning, match=r"trusted=.*Centroids"):
        results = radnet.train(table, target="outcome", model=Centroids(), out=tmp_path, **LEAN)
    with pytest.raises(radnet.InputError, match=r"Centroids.*trusted="):
        radnet.load_model(tmp_path)
    loaded = radnet.load_model(tmp_path, trusted=[Centroids])
    pd.testing.assert_frame_equal(loaded.predict(table), results.model.predict(table))


def test_an_xgboost_estimator_opens_on_the_command_line(table, tmp_path):
    from xgboost import XGBClassifier

    radnet.train(
        table, target="outcome", model=XGBClassifier(n_estimators=5), out=tmp_path / "a", **LEAN
    )
    assert command("predict", checkpoint=tmp_path / "a", input=table, out=tmp_path / "b") == 0


def test_extract_and_segment_return_their_tables_and_warn_of_a_failed_case(shared_data, tmp_path):
    cohort = located(shared_data / "lung_nodule" / "cohort.csv", 4)
    cohort.loc[1, "ct"] = "absent.nii.gz"
    given = {"data": "lung_nodule", "segmenter": "manual", "workers": 1}
    with pytest.warns(UserWarning, match="1 of 4 cases failed"):
        features = radnet.extract(cohort, **given)
        cases = radnet.segment(cohort, out=tmp_path / "masks", **given)
    assert cases["status"].eq("failed").tolist() == [False, True, False, False]
    assert len(list((tmp_path / "masks" / "masks").iterdir())) == 3
    cohort.to_csv(tmp_path / "t.csv", index=False)
    command(
        "extract",
        "data=lung_nodule",
        "segmenter=manual",
        input=tmp_path / "t.csv",
        out=tmp_path / "a",
    )
    pd.testing.assert_frame_equal(features, read(tmp_path / "a", "features"), check_dtype=False)


def test_a_temporary_cache_lasts_as_long_as_the_results(shared_data, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cohort = located(shared_data / "lung_nodule" / "cohort.csv", 30)
    given = {
        "data": "lung_nodule",
        "segmenter": "manual",
        "deep": "none",
        "reproducibility": "none",
    }
    results = radnet.train(cohort, cache=None, validation__folds=2, **given, **LEAN)
    gc.collect()
    assert len(list(Path(results.save(tmp_path / "run"), "masks").iterdir())) == 30
    del results
    gc.collect()
    assert not list(tmp_path.glob("radnet-*"))


def test_each_way_of_writing_a_setting_means_the_same(table, tmp_path):
    forms = [
        {"model": "svm", "select": "anova", "select__anova__k": 3, "explain": "none"},
        {"model__name": "svm", "select": {"anova": {"k": 3}}, "explain": False, "experiment": None},
        {"model": {"name": "svm"}, "select": ["anova"], "select.anova.k": 3, "explain": None},
    ]
    found = [from_keywords("train", form, data="table") for form in forms]
    assert all(
        (one.model, one.select, one.explain) == (found[0].model, found[0].select, found[0].explain)
        for one in found
    )
    assert (
        command(
            "train",
            "data=table",
            f"data.table={table}",
            "target=outcome",
            "model.name=svm",
            out=tmp_path,
        )
        == 2
    )
    with pytest.raises(radnet.InputError, match="none for CT"):
        radnet.extract(table, data="lung_nodule", features__radiomics__CT__setting__binWidth=5)
    with pytest.raises(radnet.InputError, match="cohort is a ndarray"):
        radnet.train(np.eye(3), target="outcome")


def test_a_users_config_file_changes_no_classifier_that_it_does_not_name(tmp_path):
    (tmp_path / "model").mkdir()
    for name in ("mine", "logistic"):
        (tmp_path / "model" / f"{name}.yaml").write_text("name: logistic\nC: 0.00001")
    models = from_keywords("train", {"config_dir": tmp_path}).models
    assert models["logistic"] == from_keywords("train", {}).models["logistic"]
    assert models["mine"]["C"] == 0.00001


def test_a_model_that_is_no_better_than_chance_warns_in_python():
    table, outcome = planted(80, 8, effect=0)
    cohort = table.assign(case_id=range(80), y=outcome)
    with pytest.warns(UserWarning, match="not clearly better than chance"):
        model = radnet.train(cohort, target="y", model="lda", **LEAN).model
    with pytest.warns(UserWarning, match="not clearly better than chance"):
        model.predict(cohort)


@pytest.mark.parametrize(
    "own",
    [
        HistGradientBoostingClassifier(max_iter=5),
        MLPClassifier(4, max_iter=2000),
        KNeighborsClassifier(),
        CalibratedClassifierCV(SVC()),
        VotingClassifier([("a", GaussianNB())], voting="soft"),
        make_pipeline(SelectKBest(k=2), GaussianNB()),
    ],
    ids=lambda own: type(own).__name__,
)
def test_scikit_learns_usual_classifiers_open_again(table, own, tmp_path):
    model = radnet.train(
        table, target="outcome", model=own, validation="none", explain="none"
    ).model
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        radnet.load_model(tmp_path / "model").predict(table), model.predict(table)
    )


def test_an_estimators_own_scores_are_kept_whatever_their_form():
    table, outcome = planted(90, 5, classes=3, effect=8)
    sure = radnet.RadnetClassifier(GaussianNB()).fit(table, outcome).predict_proba(table)
    assert len(np.unique(sure[:, 0])) > 60 and sure.min() < 1e-6
    pairs = radnet.RadnetClassifier(
        make_pipeline(SVC(decision_function_shape="ovo")), settings={"model__svc__C": 2}
    )
    assert pairs.fit(table, outcome).score(table, outcome) == 1
