"""`radnet evaluate`: a saved model on a cohort with outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import radnet
from tests.support import FORMAT_1, located, planted, read
from tests.support import radnet as command

LEAN = {"explain": "none", "incremental": "none", "figures": False, "workers": 1}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cohort(rows, seed, prefix="c"):
    table, outcome = planted(rows, 8, seed=seed)
    ids = [f"{prefix}{row}" for row in range(rows)]
    return table.assign(case_id=ids, outcome=np.array(["no", "yes"])[outcome])


@pytest.fixture(scope="module")
def trained():
    return radnet.train(cohort(200, 0), target="outcome", model="logistic", **LEAN)


def of_test(metrics):
    return metrics[metrics["split"] == "test"].reset_index(drop=True)


def kinds(results):
    return [one.kind for one in results.warnings]


def test_a_chains_held_out_rows_give_its_test_metrics(shared_data, tmp_path):
    table = pd.read_csv(shared_data / "tables" / "tcga_glioma.csv")
    given = {"data__clinical": ["age", "sex"], "model": "logistic", "harmonize": "combat", **LEAN}
    run = radnet.train(table, target=["grade", "idh", "codel"], out=tmp_path / "run", **given)
    held = run.cases.loc[run.cases["split"] == "test", "case_id"]
    table[table["case_id"].isin(held)][::-1].to_csv(tmp_path / "held.csv", index=False)
    assert (
        command(
            "evaluate",
            checkpoint=tmp_path / "run",
            input=tmp_path / "held.csv",
            out=tmp_path / "out",
        )
        == 0
    )
    pd.testing.assert_frame_equal(
        read(tmp_path / "out", "metrics"), of_test(read(tmp_path / "run", "metrics"))
    )
    assert set(read(tmp_path / "out", "subgroups")["variable"]) == {"sex", "age", "site"}
    grade_only = run.model.evaluate(table.drop(columns=["idh", "codel"]))
    assert "grade" in set(grade_only.metrics["target"]) and "idh" not in set(
        grade_only.metrics["target"]
    )


def test_scans_that_were_trained_on_are_scored_apart(demo_run, demo_table, tmp_path):
    """The whole cohort under new ids. The table's masks score the segmenter, as in training."""
    table = located(demo_table).drop(columns=["patient_id", "split"], errors="ignore")
    table.assign(case_id="new-" + table["case_id"]).to_csv(tmp_path / "t.csv", index=False)
    assert (
        command("evaluate", checkpoint=demo_run, input=tmp_path / "t.csv", out=tmp_path / "out")
        == 0
    )
    run, cases = read(demo_run, "cases"), read(tmp_path / "out", "cases")
    assert cases["split"].tolist() == run["split"].replace("train", "training").tolist()
    np.testing.assert_allclose(cases["dice_wt"], run["dice_wt"])
    expected = of_test(read(demo_run, "metrics").query("model == 'dnn'"))
    pd.testing.assert_frame_equal(of_test(read(tmp_path / "out", "metrics")), expected, atol=1e-5)
    assert "training set" in (tmp_path / "out" / "report.html").read_text()


def test_a_training_row_is_known_after_a_spreadsheet_and_takes_its_patient_along(trained):
    old = cohort(200, 0)[trained.cases["split"] == "train"][:3].assign(case_id=["a", "b", "c"])
    table = pd.concat([cohort(60, 1, "n"), old.round(9)], ignore_index=True)
    table["patient_id"] = table["case_id"].replace("n0", "a")
    results = trained.model.evaluate(table)
    assert set(results.cases.query("split == 'training'")["case_id"]) == {"n0", "a", "b", "c"}
    assert kinds(results) == ["overlap"] and set(of_test(results.metrics)["cases"]) == {59}


def test_a_like_cohort_gets_its_auc_and_no_warning(trained):
    table = cohort(300, 2)
    results = trained.model.evaluate(table)
    auc = roc_auc_score(table["outcome"] == "yes", trained.model.predict(table)["prob_outcome_yes"])
    row = results.tables["against_cross_validation"].set_index("metric").loc["auc"]
    own = trained.metrics.query("split == 'cv' and metric == 'auc'")["value"].item()
    assert (row["value"], row["cv"], row["difference"]) == pytest.approx((auc, own, auc - own))
    assert row["difference_low"] < 0 < row["difference_high"] and not results.warnings


def test_a_shifted_feature_and_a_loss_of_accuracy_are_found(trained):
    table = cohort(300, 3).assign(
        f5=lambda rows: rows["f5"] + 1, f0=np.random.default_rng(0).normal(0.75, 1.25, 300)
    )
    results = trained.model.evaluate(table)
    shift = results.tables["shift"].set_index("feature")
    assert list(shift.index[shift["shifted"]]) == ["f5"] and kinds(results) == ["shift"]
    training = trained.features.loc[trained.cases["split"] == "train", "f5"]
    u = stats.mannwhitneyu(table["f5"], training).statistic / (300 * len(training))
    assert shift.loc["f5", "mean_percentile"] == pytest.approx(100 * u, abs=1)
    assert "is lower than the model" in results._repr_html_()


def test_outcomes_may_be_spelt_and_named_otherwise_or_missing(trained):
    table = cohort(60, 4)
    expected = trained.model.evaluate(table[2:]).metrics
    answers = table.pop("outcome").map({"no": 0, "yes": 1}).mask(table.index < 2)
    results = trained.model.evaluate(table.assign(Result=answers), target="Result")
    pd.testing.assert_frame_equal(results.metrics, expected)
    assert results.cases["status"][:2].tolist() == ["left out"] * 2
    with pytest.raises(radnet.InputError, match="no column 'outcome'"):
        trained.model.evaluate(table)
    with pytest.raises(radnet.InputError, match="classes of outcome are no, yes"):
        trained.model.evaluate(table.assign(outcome=["yes", "perhaps"] * 30))


def test_a_cohort_of_one_class_gets_what_is_defined(trained, tmp_path):
    results = trained.model.evaluate(cohort(60, 5).query("outcome == 'yes'"), out=tmp_path)
    values = results.metrics.set_index("metric")["value"]
    assert np.isnan(values["auc"]) and values["sensitivity"] > 0.6


@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_model_of_format_1_is_evaluated(kind, tmp_path):
    model = radnet.load_model(FORMAT_1 / kind / "model")
    table = located(FORMAT_1 / kind / "cohort.csv")
    predicted = model.predict(table, **({"use_masks": False} if kind == "images" else {}))
    truth = {target: predicted[f"predicted_{target}"] for target in model.chain.links}
    results = model.evaluate(table.assign(**truth), out=tmp_path, figures=False, workers=1)
    assert results.metrics.query("metric == 'accuracy'")["value"].eq(1).all()
    assert "does not record its training cases" in str(results.warnings[0])


@pytest.mark.parametrize("name", ["ucsf_glioma", "tcga_glioma"])
def test_real_rows_are_known_after_rounding_or_with_an_empty_column(shared_data, name):
    table = pd.read_csv(shared_data / "tables" / f"{name}.csv")
    table = table[["case_id", "grade", *table.select_dtypes("number")]]
    run = radnet.train(table, target="grade", model="lda", **LEAN)
    emptied = table.assign(**{run.model.training.fingerprints.columns[0]: np.nan})
    for changed in (table.round(4), table.round(2), emptied):
        parts = run.model.evaluate(changed).cases["split"]
        assert (parts[run.cases["split"] == "test"] == "test").all()
        assert (parts[run.cases["split"] == "train"] == "training").mean() > 0.98


def test_it_says_when_it_cannot_tell_and_when_many_cases_are_doubtful(trained):
    assert "overlap" in kinds(trained.model.evaluate(cohort(60, 6).assign(f3=np.nan)))
    (warning,) = [
        w
        for w in trained.model.evaluate(cohort(60, 6).assign(f3=np.nan)).warnings
        if w.kind == "review"
    ]
    assert "60 of 60" in warning.message and "f3" in warning.message


def test_an_evaluation_can_explain_its_cases(trained, tmp_path):
    results = trained.model.evaluate(cohort(30, 7), explain="default", out=tmp_path)
    assert (
        results.plot("beeswarm").axes and read(tmp_path, "attributions")["case_id"].nunique() == 30
    )
