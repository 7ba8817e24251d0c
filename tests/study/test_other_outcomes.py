"""Survival and regression, from a table or images to the saved model and its pages."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sksurv.metrics import concordance_index_censored

import radnet as api
from radnet.cli import main
from radnet.files import folder_digests
from tests.support import SMALL_DEMO, followed, located, radnet, read

SURVIVAL, REGRESSION = ("target=months", "event=dead"), ("target=size", "task=regression")
LEAN = {"explain": "none", "incremental": "none", "workers": 1}


def cohort(rows=160, columns=6, effect=1.0, seed=0):
    table, truth, signal = followed(rows, columns, effect, seed)
    size = 20 + 3 * signal + np.random.default_rng(seed + 9).normal(0, 2, rows)
    ids = [f"c{seed}-{number:03}" for number in range(rows)]
    return table.assign(case_id=ids, months=truth[:, 0], dead=truth[:, 1].astype(int), size=size)


def train(table, out, outcome, *words):
    other = ["size"] if outcome == SURVIVAL else ["months", "dead"]
    table.drop(columns=other).to_csv(path := out.with_suffix(".csv"), index=False)
    return radnet("train", "data=table", f"data.table={path}", *outcome, *words, out=out)


def metric(folder, name, split="cv"):
    return read(folder, "metrics").query(f"metric == '{name}' and split == '{split}'").iloc[0]


@pytest.fixture(scope="module")
def survival_run(tmp_path_factory):
    out, table = tmp_path_factory.mktemp("survival") / "run", cohort()
    table = table.rename(columns={"f0": "age", "f1": "original_shape_MeshVolume"})
    words = ["model=cox", "baselines=[tree]", "data.clinical=[age]", "horizons=[6,12]"]
    words += ["incremental=default", "figures=true", "explain=default", "explain.cases=3"]
    assert train(table.assign(sex=["f", "m"] * 80), out, SURVIVAL, *words) == 0
    return out


def test_a_survival_study_writes_predictions_that_give_its_metrics(survival_run):
    table = read(survival_run, "predictions")
    assert list(table) == [
        *("case_id", "risk_months", "risk_group_months", "survival_months_6"),
        *("survival_months_12", "split", "fold", "true_months", "true_dead"),
    ]
    for split, name in (("test", "c_index"), ("cv", "c_index_pooled")):
        rows = table[table["split"] == split]
        columns = rows["true_dead"] > 0, rows["true_months"], rows["risk_months"]
        expected = concordance_index_censored(*columns)[0]
        assert expected > 0.65 and metric(survival_run, name, split).value == pytest.approx(
            expected
        )
    assert metric(survival_run, "hazard_ratio").low > 2
    assert metric(survival_run, "observed_expected_at_12").value == pytest.approx(1, abs=0.1)
    gains = read(survival_run, "incremental").query("model == 'cox' and split == 'cv'")
    gains = gains.set_index("against")
    assert gains.loc["clinical alone", "low"] > 0 > gains.loc["clinical and volume", "low"]
    assert read(survival_run, "subgroups")["c_index_p_holm"].notna().any()
    figures = {path.stem for path in (survival_run / "figures").iterdir()}
    assert {"kaplan_meier_months", "calibration_months", "decision_curves_months"} < figures
    assert "AUC of" not in (survival_run / "report.html").read_text("utf-8")


def test_a_saved_survival_model_predicts_the_same_and_at_other_horizons(survival_run, tmp_path):
    held = read(survival_run, "predictions").query("split == 'test'")[:3]
    new = pd.read_csv(survival_run.with_suffix(".csv")).merge(held[["case_id"]])
    found = api.load_model(survival_run).predict(new, horizons=[12, 30], out=tmp_path / "out")
    for column in ("risk_months", "survival_months_12"):
        assert found[column].tolist() == pytest.approx(held[column].tolist())
    assert (found["survival_months_30"] < found["survival_months_12"]).all()
    page = (tmp_path / "out" / "reports" / f"{found['case_id'][0]}.html").read_text("utf-8")
    assert "<polyline" in page and "No event by 30" in page and "The log hazard ratio of" in page
    with pytest.raises(api.InputError, match="longest months in training"):
        api.load_model(survival_run).predict(new, horizons=365)


def test_evaluation_reads_another_coding_and_never_guesses(tmp_path):
    own = cohort().drop(columns="size").eval("dead = 1 - dead").rename(columns={"dead": "status"})
    given = {"target": "months", "event": "status", "event_value": 0, "model": "cox"}
    model, other = api.train(own, **given, **LEAN).model, cohort(seed=1)

    def c_index(table, **settings):
        return model.evaluate(table, workers=1, **settings).metrics["value"][0]

    expected = c_index(other, event="dead")
    assert expected > 0.7
    assert c_index(other.assign(status=1 - other["dead"])) == expected
    assert (
        c_index(other.assign(vital=other["dead"].map({0: "alive", 1: "dead"})), event="vital")
        == expected
    )
    with pytest.raises(api.InputError, match="event_value="):
        c_index(other.assign(censored=1 - other["dead"]), event="censored")
    with pytest.warns(UserWarning, match="In another unit"):
        c_index(other.assign(days=30 * other["months"]), target="days", event="dead")


@pytest.mark.filterwarnings("ignore:This model is not clearly better")
def test_selection_inside_folds_finds_nothing_in_noise():
    found = []
    for seed in range(5):
        table = cohort(150, 400, effect=0, seed=seed).drop(columns="size")
        steps = {"select": "anova", "select__anova__k": 10, "validation": "cv", "inner_folds": 3}
        results = api.train(table, target="months", event="dead", model="cox", **steps, **LEAN)
        found.append(results.metrics.set_index("metric")["value"])
    mean = pd.concat(found, axis=1).mean(axis=1)
    assert mean[["c_index", "c_index_pooled"]].tolist() == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize("outcome", [SURVIVAL, REGRESSION], ids=["survival", "regression"])
def test_held_out_rows_and_outcomes_change_neither_the_model_nor_the_folds(outcome, tmp_path):
    table = cohort(90).assign(split=["train"] * 60 + ["test"] * 30, site=["a", "b", "c"] * 30)
    changed, columns = table.copy(), ["f0", "f1", "months", "dead", "size"]
    changed.loc[60:, columns] = cohort(90, seed=1).loc[60:, columns] * [5, 5, 9, 1, 9]
    words = "select=ttest", "harmonize=combat", "validation.folds=2", "inner_folds=2"
    for name, rows in (("a", table), ("b", changed)):
        assert (
            train(
                rows,
                tmp_path / name,
                outcome,
                "model=ensemble",
                "models.forest.n_estimators=5",
                *words,
            )
            == 0
        )
    first, second = (read(tmp_path / name, "predictions").query("split == 'cv'") for name in "ab")
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    first, second = (api.load_model(tmp_path / name).predict(table) for name in "ab")
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_regression_has_intervals_that_cover_new_patients(tmp_path):
    words = "model=linear", "figures=true", "incremental=default"
    run = tmp_path / "run"
    assert train(cohort(300), run, REGRESSION, *words) == 0
    # The signal has a variance of 18, and the noise of 4.
    assert metric(run, "r2").value == pytest.approx(18 / 22, abs=0.05)
    assert {"scatter_size.png", "bland_altman_size.png"} < set(folder_digests(run / "figures"))
    assert "90% prediction interval" in next((run / "reports").iterdir()).read_text("utf-8")
    model, new = api.load_model(run), cohort(1000, seed=1)
    for coverage in (0.5, 0.9):
        found = model.predict(new, coverage=coverage)
        covered = new["size"].between(found["low_size"], found["high_size"]).mean()
        assert covered == pytest.approx(coverage, abs=0.06)
    metrics = model.evaluate(new, workers=1).metrics.set_index("metric")["value"]
    assert metrics["coverage_90"] == pytest.approx(covered)


def test_a_users_own_regressor_serves_and_a_classifier_does_not():
    table, given = cohort().drop(columns=["months", "dead"]), {"task": "regression", **LEAN}
    results = api.train(table, target="size", model=HuberRegressor(), **given)
    assert results.metrics["value"][0] > 0.7
    with pytest.raises(api.InputError, match="does not suit regression"):
        api.train(table, target="size", model=LogisticRegression(), **given)


@pytest.mark.parametrize(("outcome", "name"), [(SURVIVAL, "c_index"), (REGRESSION, "r2")])
def test_a_sweep_is_ranked_by_the_metric_that_its_jobs_report(outcome, name, tmp_path):
    words = "-m", "model=tree", "model.max_depth=1,3", "validation=repeated", "validation.repeats=2"
    sweep = tmp_path / "sweep"
    assert train(cohort(), sweep, outcome, *words) == 0
    assert main(["summarize", f"sweep={sweep}"]) == 0
    reported = read(sweep / "summary", "metrics").query(f"metric == '{name}'")["value"]
    assert sorted(read(sweep / "summary", "ranking")[name]) == pytest.approx(sorted(reported))


@pytest.mark.parametrize(
    ("outcome", "word", "message"),
    [
        (SURVIVAL, "balance=smote", "it is for classes"),
        (SURVIVAL, "task=regression", "makes this a survival study"),
        (SURVIVAL, "model.members.svm.C=2", "takes model.members_for.survival"),
        (SURVIVAL, "model=linear", "linear is for regression"),
        (REGRESSION, "horizons=[12]", "there is no event"),
        (REGRESSION, "threshold=youden", "it is for classes"),
    ],
)
def test_a_setting_of_another_task_is_refused(outcome, word, message, tmp_path, capsys):
    assert train(cohort(40), tmp_path / "run", outcome, word) == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_real_gliomas_are_ranked_better_with_their_features_than_by_age(shared_data):
    folder = shared_data / "tables"
    table = pd.read_csv(folder / "tcga_glioma.csv").merge(
        pd.read_csv(folder / "survival/tcga_glioma.csv")
    )
    given = {"data__clinical": ["age"], "incremental__parts": ["clinical"], "explain": "none"}
    results = api.train(
        table, target="os_days", event="dead", validation="cv", inner_folds=2, workers=1, **given
    )
    gain = results.tables["incremental"].query("model == 'auto'").set_index("against")
    assert (
        gain.loc["clinical alone", "c_index"] > 0.73 > gain.loc["clinical alone", "c_index_against"]
    )
    assert results.cases["status"].value_counts()["left out"] == 1


def test_the_demo_runs_from_images_to_a_curve(demo_run, demo_table, tmp_path):
    given = "target=os_days", "event=dead", "model=dnn", "model.seeds=2"
    # The segmenter of the run on classes saves training another.
    small = [word for word in SMALL_DEMO if not word.startswith("segmenter.")]
    assert (
        radnet(
            "train", *small, *given, f"segmenter.path={demo_run / 'model'}", out=tmp_path / "run"
        )
        == 0
    )
    held = read(tmp_path / "run", "predictions").query("split == 'test'")[:2]
    located(demo_table).merge(held[["case_id"]]).drop(columns="mask").to_csv(
        tmp_path / "new.csv", index=False
    )
    paths = {"checkpoint": tmp_path / "run" / "model", "input": tmp_path / "new.csv"}
    for command in ("predict", "evaluate"):
        assert radnet(command, out=tmp_path / command, **paths) == 0
        risk = read(tmp_path / command, "predictions")["risk_os_days"]
        assert risk.tolist() == pytest.approx(held["risk_os_days"].tolist(), abs=1e-4)
    page = next((tmp_path / "predict" / "reports").iterdir()).read_text("utf-8")
    assert "towards a higher risk" in page and "<polyline" in page
