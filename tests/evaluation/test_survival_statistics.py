"""Cox models and the statistics of survival and regression, against outside references."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import linear_model
from sklearn import metrics as sklearn_metrics
from sksurv import metrics as reference
from sksurv.compare import compare_survival
from sksurv.datasets import load_veterans_lung_cancer
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

from radnet.cohort.outcome import Regression, Survival
from radnet.cohort.statistics.likelihoods import LeastSquares, PartialLikelihood
from radnet.estimators.baseline_hazard import BaselineHazard
from radnet.estimators.linear import fit_linear, penalty_path
from radnet.evaluation import survival
from radnet.evaluation.metrics import metric_table, resampled_metrics
from radnet.evaluation.prediction_intervals import ConformalIntervals
from radnet.evaluation.scored import Scored
from tests.support import followed

OUTCOME = Survival("months", "dead", horizons=(6, 12, 24))


def structured(truth):
    return Surv.from_arrays(truth[:, 1] > 0, truth[:, 0])


def scored(outcome, truth, scores, patients=None, folds=None):
    ids = np.arange(len(truth))
    patients, folds = ids if patients is None else patients, 0 * ids if folds is None else folds
    return Scored(
        "m", outcome, "cv", ids, patients, 0 * ids, truth, outcome.decide(scores, 0), scores, folds
    )


def predicted(seed, rows=150):
    """With ties among the times, between events and censoring, and among the risks."""
    _, truth, risk = followed(rows, 2, seed=seed)
    risk = risk.round(1)
    curves = np.exp(-np.exp(risk)[:, None] * OUTCOME.times / 20)
    return truth, np.column_stack([risk, curves])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_unpenalised_cox_is_statsmodels(ties):
    table, truth, _ = followed(150, 5)
    inputs, likelihood = table.to_numpy(), PartialLikelihood(truth, ties)
    theirs = PHReg(truth[:, 0], inputs, truth[:, 1], ties=ties).fit()
    weights = fit_linear(inputs, likelihood, 0)
    assert weights == pytest.approx(theirs.params, abs=1e-6)
    assert -likelihood.loss(inputs @ weights) == pytest.approx(theirs.llf)
    covariance = np.linalg.inv(likelihood.information(inputs, inputs @ weights))
    assert covariance == pytest.approx(np.asarray(theirs.cov_params()), abs=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("columns", [8, 90])
def test_ridge_cox_is_scikit_survivals(ties, columns):
    table, truth, _ = followed(60, columns)
    theirs = CoxPHSurvivalAnalysis(alpha=0.2 * 60, ties=ties, tol=1e-12).fit(
        table, structured(truth)
    )
    ours = fit_linear(table.to_numpy(), PartialLikelihood(truth, ties), 0.2)
    assert ours == pytest.approx(theirs.coef_, abs=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_the_lasso_path_is_scikit_survivals(l1_ratio):
    table, truth, _ = followed(100, 150)
    theirs = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, n_alphas=20, alpha_min_ratio=0.15, tol=1e-13)
    theirs.fit(table, structured(truth))
    likelihood = PartialLikelihood(truth, "breslow")
    ours = np.array([*penalty_path(table.to_numpy(), likelihood, theirs.alphas_, l1_ratio)])
    assert np.count_nonzero(ours[-1]) > 20
    assert ours == pytest.approx(theirs.coef_.T, abs=2e-3)


def test_the_lasso_with_efrons_ties_is_optimal_by_statsmodels_gradient():
    table, truth, _ = followed(120, 12)
    weights = fit_linear(table.to_numpy(), PartialLikelihood(truth), 0.05, 1)
    slopes = PHReg(truth[:, 0], table.to_numpy(), truth[:, 1], ties="efron").score(weights) / 120
    used = weights != 0
    assert 2 <= used.sum() < 12 and np.abs(slopes[~used]).max() < 0.05
    assert slopes[used] == pytest.approx(0.05 * np.sign(weights[used]), abs=3e-4)


@pytest.mark.parametrize(("columns", "l1_ratio"), [(5, 0), (90, 0), (20, 0.5)])
def test_penalised_least_squares_is_scikit_learns(columns, l1_ratio):
    table, _, values = followed(60, columns)
    theirs = linear_model.ElasticNet(0.1, l1_ratio=0.5) if l1_ratio else linear_model.Ridge(6)
    ours = fit_linear(table.to_numpy() + 3, LeastSquares(values + 7), 0.1, l1_ratio)
    assert ours == pytest.approx(theirs.fit(table, values).coef_, abs=1e-4)


def test_a_features_score_is_coxs_score_test_and_0_for_a_constant():
    table, truth, _ = followed(80, 4)
    found, p = OUTCOME.feature_scores(table.assign(same=0.1).to_numpy(), truth)
    models = [PHReg(truth[:, 0], table[[name]], truth[:, 1], ties="efron") for name in table]
    expected = [(m.score(np.zeros(1)) ** 2 / -m.hessian(np.zeros(1))).item() for m in models]
    assert found == pytest.approx([*expected, 0]) and p == pytest.approx(stats.chi2.sf(found, 1))


def test_the_networks_loss_is_the_partial_likelihood():
    _, truth, risk = followed(40, 2)
    expected = -PHReg(truth[:, 0], risk[:, None], truth[:, 1]).loglike(np.ones(1))
    loss = OUTCOME.loss(torch.tensor(risk[:, None]), torch.tensor(truth))
    assert loss.item() * truth[:, 1].sum() == pytest.approx(expected, rel=1e-5)


def test_survival_curves_are_breslows():
    table, truth, _ = followed(100, 3)
    model = CoxPHSurvivalAnalysis().fit(table, structured(truth))
    risk, times = model.predict(table), np.array([1, 2.5, 12, 40])
    expected = [curve(times) for curve in model.predict_survival_function(table)]
    assert BaselineHazard.fit(truth, risk).survival(risk, times) == pytest.approx(
        np.array(expected)
    )


@pytest.mark.parametrize("seed", range(4))
def test_every_resampled_metric_is_scikit_survivals_on_that_resample(seed):
    truth, scores = predicted(seed, rows=150 + 300 * (seed == 0))
    counts = (
        np.random.default_rng(seed).poisson(1, len(truth)) if seed else np.ones(len(truth), int)
    )
    ours = scored(OUTCOME, truth, scores).metrics(counts[None].astype(float))
    truth, scores = truth.repeat(counts, axis=0), scores.repeat(counts, axis=0)
    y, risk, horizons = structured(truth), scores[:, 0], OUTCOME.horizons
    times, curve = kaplan_meier_estimator(y["event"], y["time"])
    observed = 1 - curve[np.searchsorted(times, horizons, side="right") - 1]
    each = {
        "auc": reference.cumulative_dynamic_auc(y, y, risk, horizons)[0],
        "brier": reference.brier_score(y, y, scores[:, 1:4], horizons)[1],
        "observed_expected": observed / (1 - scores[:, 1:4]).mean(axis=0),
    }
    expected = {
        "c_index": reference.concordance_index_censored(y["event"], y["time"], risk)[0],
        "uno_c": reference.concordance_index_ipcw(y, y, risk, tau=24)[0],
        "integrated_brier": reference.integrated_brier_score(
            y, y, scores[:, 4:], OUTCOME.times[3:]
        ),
        **{f"{k}_at_{t}": v[i] for k, v in each.items() for i, t in enumerate(horizons)},
    }
    assert {name: values[0] for name, values in ours.items()} == pytest.approx(expected)


def test_the_c_index_compares_no_two_folds_scores():
    truth, scores = predicted(0)
    folds, ones = np.arange(150) % 3, np.ones((1, 150))
    counts = sum(
        np.array(reference.concordance_index_censored(t[:, 1] > 0, t[:, 0], s[:, 0])[1:4])
        for t, s in ((truth[folds == k], scores[folds == k]) for k in range(3))
    )
    scores[:, 0] = scores[:, 0] * (1 + folds) + 10 * folds
    found = scored(OUTCOME, truth, scores, folds=folds).metrics(ones)
    assert found["c_index"] == pytest.approx((counts[0] + counts[2] / 2) / counts.sum())
    assert found["c_index_pooled"] < found["c_index"] - 0.1


def test_a_horizon_that_no_case_reaches_has_no_metrics():
    truth, scores = predicted(0)
    early = truth[:, 0] < 20
    found = resampled_metrics(scored(OUTCOME, truth[early], scores[early]), 0)
    undefined = {name for name, values in found.items() if np.isnan(values[0])}
    assert undefined == {"auc_at_24", "brier_at_24", "observed_expected_at_24", "integrated_brier"}


def test_kaplan_meier_and_the_tests_of_risk_groups_are_the_references():
    truth, scores = predicted(1)
    y, high = structured(truth), scores[:, 0] > 0
    times, curve, bounds = kaplan_meier_estimator(y["event"], y["time"], conf_type="log-log")
    ours = survival.kaplan_meier(truth)[1:]
    assert ours[["time", "survival", "low", "high"]].to_numpy() == pytest.approx(
        np.column_stack([times, curve, *bounds])
    )
    assert ours["at_risk"].tolist() == [np.sum(y["time"] >= time) for time in times]
    one = scored(OUTCOME, truth, scores)
    rows = metric_table(one, resampled_metrics(one, 0)).set_index("metric")[
        ["value", "low", "high"]
    ]
    assert rows.loc["log_rank_p", "value"] == pytest.approx(
        compare_survival(y, high)[1], abs=0, rel=1e-6
    )
    for name, values, scale in (
        ("hazard_ratio", high, np.exp),
        ("calibration_slope", scores[:, 0], np.array),
    ):
        fit = PHReg(y["time"], values[:, None].astype(float), y["event"], ties="efron").fit()
        assert rows.loc[name].to_numpy() == pytest.approx(
            scale([*fit.params, *fit.conf_int()[0]]), rel=1e-5
        )


@pytest.mark.parametrize(
    ("column", "p"), [("Karnofsky_score", 0.00057935), ("Age_in_years", 0.22213396)]
)
def test_the_test_of_proportional_hazards_is_lifelines(column, p):
    """From proportional_hazard_test(time_transform="km") of lifelines 0.30.3."""
    table, y = load_veterans_lung_cancer()
    truth = np.column_stack([y["Survival_in_days"], y["Status"]])
    assert survival.proportional_hazards(truth, table[column].to_numpy()) == pytest.approx(
        p, rel=1e-4
    )


def test_groups_that_never_overlap_have_no_hazard_ratio():
    truth = np.column_stack([np.arange(1.0, 11), np.ones(10)])
    assert np.isnan(survival.log_hazard_ratio(truth, 1.0 * (truth[:, 0] < 5))).all()


def test_net_benefit_counts_the_censored_by_kaplan_and_meier():
    truth = np.array([[1, 1], [2, 0], [3, 1], [9, 0], [4, 1], [9, 1]], dtype=float)
    risk = np.array([0.9, 0.9, 0.9, 0.9, 0.1, 0.1])
    # Of the four treated, 3/4 x 1/2 are without an event at 5. A threshold of 0.2 has odds of 1/4.
    expected = 4 / 6 * (5 / 8 - 3 / 8 / 4)
    assert survival.net_benefit(truth, risk, 5, np.array([0.2, 0.95])) == pytest.approx(
        [expected, 0]
    )


def test_intervals_by_patient_do_not_narrow_when_cases_repeat():
    truth, scores = predicted(2)
    once = scored(OUTCOME, truth, scores)
    thrice = scored(OUTCOME, truth.repeat(3, 0), scores.repeat(3, 0), np.arange(150).repeat(3))
    tables = (metric_table(one, resampled_metrics(one, 0)) for one in (once, thrice))
    pd.testing.assert_frame_equal(*(table.drop(columns="cases") for table in tables))


def test_the_metrics_of_regression_are_the_references():
    random = np.random.default_rng(0)
    true = 1e6 + random.normal(size=50)
    found, counts = true + random.normal(0.3, 0.5, 50), random.poisson(1, 50)
    ours = scored(Regression("y"), true, found[:, None]).metrics(counts[None].astype(float))
    true, found = true.repeat(counts), found.repeat(counts)
    (a, both), (_, b) = np.cov(true, found, bias=True)
    bias, margin = np.mean(found - true), 1.96 * np.std(found - true, ddof=1)
    assert {name: values[0] for name, values in ours.items()} == pytest.approx(
        {
            "r2": sklearn_metrics.r2_score(true, found),
            "mae": sklearn_metrics.mean_absolute_error(true, found),
            "rmse": sklearn_metrics.root_mean_squared_error(true, found),
            "concordance": 2 * both / (a + b + bias**2),
            "bias": bias,
            "lower_limit_of_agreement": bias - margin,
            "upper_limit_of_agreement": bias + margin,
        }
    )


def test_conformal_intervals_cover_small_and_large_values_alike():
    random, covered = np.random.default_rng(0), []
    for _ in range(40):
        size = random.uniform(2, 30, 1200)
        true = size * random.normal(1, 0.1, 1200)
        fitted = ConformalIntervals.fit(scored(Regression("y"), true[:200], size[:200, None]))
        low, high = fitted.bounds(size[200:], 0.9).T
        inside = (low <= true[200:]) & (true[200:] <= high)
        covered.append([inside.mean(), inside[size[200:] > 20].mean()])
    assert np.mean(covered, axis=0) == pytest.approx(0.9, abs=0.02)


def test_a_conformal_interval_needs_nine_patients_for_90_percent():
    errors = np.arange(1.0, 10)
    nine = scored(Regression("y"), errors, np.zeros((9, 1)))
    assert ConformalIntervals.fit(nine).bounds(np.array([5.0]), 0.9).tolist() == [[-4, 14]]
    eight = scored(Regression("y"), errors, np.zeros((9, 1)), np.minimum(np.arange(9), 7))
    assert np.isnan(ConformalIntervals.fit(eight).bounds(np.array([5.0]), 0.9)).all()
