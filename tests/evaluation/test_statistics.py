"""Each statistic against an outside reference, and its interval against a simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar

from radnet.cohort.outcome import Classes
from radnet.evaluation import calibration, delong
from radnet.evaluation.baseline import baseline_table
from radnet.evaluation.bootstrap import patient_weights, percentiles
from radnet.evaluation.comparison import compare, holm, mcnemar
from radnet.evaluation.icc import icc
from radnet.evaluation.metrics import interval, metric_table, resampled_metrics
from radnet.evaluation.scored import Scored
from radnet.evaluation.subgroups import subgroup_table


def scored(truth, probabilities, patients=None):
    if probabilities.ndim == 1:
        probabilities = np.c_[1 - probabilities, probabilities]
    ids = np.arange(len(truth))
    names = tuple("abc"[: probabilities.shape[1]])
    patients = ids if patients is None else patients
    decided = probabilities.argmax(axis=1)
    return Scored(
        "m",
        Classes("y", names),
        "test",
        ids,
        patients,
        0 * ids,
        truth,
        decided,
        probabilities,
        0 * ids,
    )


def binormal(random, patients=80, cases=1):
    """Calibrated risks with a true AUC of Phi(1 / sqrt(2)). A patient's cases are much alike."""
    truth = np.repeat(random.integers(0, 2, patients), cases)
    noise = 0.9 * np.repeat(random.normal(size=patients), cases)
    noise += np.sqrt(1 - 0.81) * random.normal(size=len(truth))
    return scored(truth, special.expit(noise + truth - 0.5), np.repeat(np.arange(patients), cases))


def values(one):
    return {name: found[0] for name, found in resampled_metrics(one, 0).items()}


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_equal_scikit_learns_in_the_sample_and_in_a_resample(classes):
    random = np.random.default_rng(0)
    truth = random.integers(0, classes, 90)
    counts = random.integers(1, 5, (90, classes)) + 2 * np.eye(classes)[truth]
    one = scored(truth, counts / counts.sum(axis=1, keepdims=True), np.arange(90) // 2)
    found, binary = resampled_metrics(one, 0), classes == 2
    risk = one.scores[:, 1] if binary else one.scores
    average = "binary" if binary else "macro"
    for row in (0, 7):
        weights = {"sample_weight": patient_weights(one.patients, 0)[row]}
        labels = (truth, one.decided)
        tables = reference.multilabel_confusion_matrix(*labels, **weights)[int(binary) :]
        expected = {
            "auc": reference.roc_auc_score(truth, risk, multi_class="ovr", **weights),
            "pr_auc": reference.average_precision_score(truth, risk, **weights),
            "accuracy": reference.accuracy_score(*labels, **weights),
            "balanced_accuracy": reference.balanced_accuracy_score(*labels, **weights),
            "sensitivity": reference.recall_score(*labels, average=average, **weights),
            "ppv": reference.precision_score(*labels, average=average, **weights),
            "f1": reference.f1_score(*labels, average=average, **weights),
            "brier": reference.brier_score_loss(truth, risk, **weights),
            "specificity": np.mean(tables[:, 0, 0] / tables[:, 0].sum(axis=1)),
            "npv": np.mean(tables[:, 0, 0] / tables[:, :, 0].sum(axis=1)),
        }
        assert {name: found[name][row] for name in expected} == pytest.approx(expected)


def test_a_metric_over_repeated_splits_is_the_mean_of_the_splits():
    one = binormal(np.random.default_rng(0))
    both = replace(one, repeats=np.arange(80) // 40, ids=np.arange(80) % 60)
    halves = [one.take(both.repeats == repeat) for repeat in (0, 1)]
    expected = np.mean([reference.roc_auc_score(h.truth, h.scores[:, 1]) for h in halves])
    assert values(both)["auc"] == pytest.approx(expected)
    assert both.per_case().scores[0] == pytest.approx(one.scores[[0, 60]].mean(axis=0))


def test_delong_equals_proc(shared_data):
    table = pd.read_csv(shared_data / "statistics" / "aSAH.csv")
    poor, patients = (table["outcome"] == "Poor").to_numpy(), np.arange(len(table))
    expected = pd.read_csv(shared_data / "statistics" / "delong_expected.csv")
    assert len(expected) == 6
    for row in expected.itertuples():
        a, b = table[row.a].to_numpy(), table[row.b].to_numpy()
        if row.paired:
            found = delong.paired_test(poor, a, b, patients)
        else:
            found = delong.unpaired_test((poor, a, patients), (poor, b, patients))
        assert found == pytest.approx((row.statistic, row.p), abs=1e-9, rel=0)


def test_copying_each_patients_case_does_not_narrow_an_interval():
    one = binormal(np.random.default_rng(0))
    copied = replace(one.take(np.repeat(np.arange(80), 3)), ids=np.arange(240))
    first, second = (
        metric_table(s, resampled_metrics(s, 0)).set_index("metric") for s in (one, copied)
    )
    rows = first.index.drop("hosmer_lemeshow_p")
    np.testing.assert_allclose(
        first.loc[rows, ["low", "high"]], second.loc[rows, ["low", "high"]], atol=0.01
    )


@pytest.mark.parametrize("cases", [1, 3])
def test_intervals_cover_the_truth_about_95_times_in_100(cases):
    random = np.random.default_rng(cases)
    truths = values(binormal(random, 20_000)) | {"calibration_slope": 1, "calibration_intercept": 0}
    truths["auc"] = truths["auc_delong"] = stats.norm.cdf(1 / np.sqrt(2))
    covered = []
    for _ in range(250):
        one = binormal(random, 80, cases)
        table = metric_table(one, resampled_metrics(one, 0)).set_index("metric").loc[list(truths)]
        covered.append((table["low"] <= pd.Series(truths)) & (pd.Series(truths) <= table["high"]))
    coverage = pd.DataFrame(covered).mean()
    assert coverage.between(0.89, 0.99).all(), coverage
    assert coverage.mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("cases", [1, 3])
def test_tests_of_two_equal_models_reject_about_5_times_in_100(cases):
    random, rejected = np.random.default_rng(0), []
    for _ in range(300):
        first = binormal(random, 60, cases)
        other = binormal(random, 60, cases)
        shift = special.logit(other.scores[:, 1]) - other.truth + first.truth
        second = scored(first.truth, special.expit(shift), first.patients)
        row = compare(first, second, *(resampled_metrics(s, 0)["auc"] for s in (first, second)))
        groups = [(s.truth == 1, s.scores[:, 1], s.patients) for s in (first, other)]
        p = [row["delong_p"], row["mcnemar_p"], delong.unpaired_test(*groups)[1]]
        rejected.append([*(np.array(p) < 0.05), not row["low"] <= 0 <= row["high"]])
    assert np.mean(rejected, axis=0) == pytest.approx([0.05] * 4, abs=0.04)


def test_a_perfect_result_gets_the_exact_bound_and_not_certainty():
    one = scored(np.arange(20) % 2, np.arange(20) % 2 * 0.8 + 0.1)
    found = resampled_metrics(one, 0)
    assert percentiles(found["sensitivity"]) == (1, 1)
    exact = stats.binomtest(10, 10).proportion_ci()
    assert interval("sensitivity", found["sensitivity"], one) == pytest.approx(tuple(exact))


def test_mcnemar_and_holm_equal_their_references():
    first, second = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [30, 11, 3, 6], axis=0).T > 0
    expected = reference_mcnemar([[30, 11], [3, 6]]).pvalue
    assert mcnemar(first, second, np.arange(50)) == pytest.approx(expected)
    # With every case twice, Durkalski's statistic is the plain uncorrected one of the patients.
    expected = reference_mcnemar([[30, 11], [3, 6]], exact=False, correction=False).pvalue
    assert mcnemar(np.tile(first, 2), np.tile(second, 2), np.arange(100) % 50) == pytest.approx(
        expected
    )
    np.testing.assert_allclose(
        holm(pd.Series([0.01, np.nan, 0.04, 0.03])), [0.03, np.nan, 0.06, 0.06]
    )


def test_calibration_slope_and_hosmer_lemeshow_equal_their_references():
    one = binormal(np.random.default_rng(0), 200)
    outcome, risk = one.truth == 1, one.scores[:, 1] ** 2
    slope = (
        LogisticRegression(C=1e9, tol=1e-9).fit(special.logit(risk)[:, None], outcome).coef_.item()
    )
    (_, found, *_), (_, intercept, *_), _ = calibration.calibration_rows(
        outcome, risk, one.patients
    )
    assert found == pytest.approx(slope, rel=1e-4)
    assert special.expit(special.logit(risk) + intercept).sum() == pytest.approx(outcome.sum())
    groups = pd.DataFrame({"seen": outcome, "due": risk}).groupby(pd.qcut(risk, 10)).sum()
    seen, due = (np.r_[groups[name], 20 - groups[name]] for name in ("seen", "due"))
    assert calibration.hosmer_lemeshow(outcome, risk) == pytest.approx(
        tuple(stats.chisquare(seen, due, 9))
    )


def test_hosmer_lemeshow_rejects_a_calibrated_model_about_5_times_in_100():
    samples = (binormal(np.random.default_rng(seed), 200) for seed in range(400))
    p = [calibration.hosmer_lemeshow(s.truth == 1, s.scores[:, 1])[1] for s in samples]
    assert np.mean(np.array(p) < 0.05) == pytest.approx(0.05, abs=0.03)


def test_net_benefit_on_a_case_worked_by_hand():
    outcome, risk = np.array([1, 1, 0, 0, 0]) > 0, np.array([0.9, 0.1, 0.6, 0.3, 0.1])
    found = calibration.net_benefit(outcome, risk, np.array([0.2, 0.5]))
    assert found == pytest.approx([1 / 5 - 2 / 5 * 0.25, 1 / 5 - 1 / 5])


def test_icc_equals_pingouins(monkeypatch):
    import pingouin

    monkeypatch.setitem(pingouin.options, "round.column.CI95", None)
    random = np.random.default_rng(0)
    ratings = random.normal(size=(1, 15, 3)) + random.normal(size=(4, 1, 3)) / 2
    ratings = 100 + ratings + random.normal(size=(4, 15, 3)) * [0.1, 0.5, 2]
    ratings[1, 2, 1] = np.nan
    for column, ours in enumerate(np.array(icc(ratings)).T):
        long = pd.DataFrame(ratings[..., column]).dropna(axis=1).stack().reset_index()
        theirs = pingouin.intraclass_corr(
            long.set_axis(["r", "c", "v"], axis=1), "c", "r", "v"
        ).iloc[1]
        assert ours == pytest.approx([theirs["ICC"], *theirs["CI95"]], abs=1e-9)


def test_icc_intervals_cover():
    random = np.random.default_rng(0)
    ratings = random.normal(size=(1, 20, 2000)) + random.normal(size=(3, 20, 2000)) / 2
    ratings += random.normal(size=(3, 1, 2000)) / 10
    _, low, high = icc(ratings)
    assert np.mean((low < 1 / 1.26) & (high > 1 / 1.26)) == pytest.approx(0.95, abs=0.02)


def test_a_subgroup_where_the_model_fails_is_found_and_a_small_one_gets_a_word():
    one = binormal(np.random.default_rng(0), 400)
    one.scores[:150] = one.scores[:150, ::-1]
    one = scored(one.truth, one.scores)
    groups = pd.DataFrame({"site": np.repeat(["bad", "good", "tiny"], [150, 244, 6])})
    table = subgroup_table(one, groups, 0).set_index("level")
    assert table.loc["bad", "auc"] == pytest.approx(
        reference.roc_auc_score(one.truth[:150], one.scores[:150, 1])
    )
    assert table.loc["bad", "auc_p"] < table.loc["bad", "auc_p_holm"] < 1e-6
    counts = pd.crosstab(np.arange(400)[one.truth == 1] < 150, one.decided[one.truth == 1])
    assert table.loc["bad", "sensitivity_p"] == pytest.approx(stats.fisher_exact(counts).pvalue)
    assert table.loc["tiny", "note"] == "too small" and np.isnan(table.loc["tiny", "auc"])


def test_each_baseline_variable_gets_the_test_that_suits_it():
    random, groups = np.random.default_rng(1), pd.Series(["a", "b"] * 40)
    table = pd.DataFrame(
        {
            "normal": random.normal(size=80),
            "skewed": random.lognormal(size=80) ** 2,
            "common": random.choice(["x", "y"], 80),
            "rare": ["x"] * 76 + ["y"] * 4,
        }
    )
    a, b = table[groups == "a"], table[groups == "b"]
    found = baseline_table(table, groups, 0).groupby("variable", sort=False).first()
    assert list(found["test"]) == ["Welch's t", "Mann-Whitney", "Chi-squared", "Fisher"]
    assert list(found["p"]) == pytest.approx(
        [
            stats.ttest_ind(a["normal"], b["normal"], equal_var=False).pvalue,
            stats.mannwhitneyu(a["skewed"], b["skewed"]).pvalue,
            stats.chi2_contingency(pd.crosstab(table["common"], groups), correction=False).pvalue,
            stats.fisher_exact(pd.crosstab(table["rare"], groups)).pvalue,
        ]
    )
    assert found.loc["rare", "summary"] == "38 (95%)"
