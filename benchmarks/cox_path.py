"""A lasso Cox path on 500 cases and 2,000 columns, against scikit-survival's, on one thread.

Both get the same penalties and Breslow's rule for ties. The data are synthetic.
"""

import time

import numpy as np
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv
from threadpoolctl import threadpool_limits

from radnet.cohort.statistics.likelihoods import PartialLikelihood
from radnet.estimators.linear import penalty_path

CASES, COLUMNS = 500, 2000


def cohort(correlated):
    random = np.random.default_rng(0)
    inputs = random.standard_normal((CASES, COLUMNS))
    if correlated:
        inputs += 2 * random.standard_normal((CASES, 40))[:, random.integers(40, size=COLUMNS)]
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    death = random.exponential(500 * np.exp(-0.4 * inputs[:, :10].sum(axis=1)))
    end = random.exponential(1000, CASES)
    return inputs, np.column_stack([np.ceil(np.minimum(death, end)), death <= end])


def best_of_three(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def compare(correlated, l1_ratio, smallest):
    inputs, truth = cohort(correlated)
    theirs = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, alpha_min_ratio=smallest)
    outcome = Surv.from_arrays(truth[:, 1] > 0, truth[:, 0])
    _, their_time = best_of_three(lambda: theirs.fit(inputs, outcome))
    alphas, likelihood = theirs.alphas_, PartialLikelihood(truth, "breslow")
    ours, our_time = best_of_three(lambda: [*penalty_path(inputs, likelihood, alphas, l1_ratio)])

    def objective(weights, alpha):
        penalty = l1_ratio * np.abs(weights).sum() + (1 - l1_ratio) / 2 * weights @ weights
        return likelihood.loss(inputs @ weights) / CASES + alpha * penalty

    pairs = zip(ours, theirs.coef_.T, alphas, strict=True)
    excess = [objective(a, alpha) - objective(b, alpha) for a, b, alpha in pairs]
    print(
        f"{'correlated' if correlated else 'independent'} columns, l1_ratio {l1_ratio}, "
        f"{len(alphas)} penalties down to {smallest}: {our_time:.2f} s against {their_time:.2f} s, "
        f"{their_time / our_time:.1f} times as fast. Our objective less theirs: "
        f"{min(excess):.1g} to {max(excess):.1g}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for correlated in (False, True):
            for l1_ratio, smallest in ((1.0, 0.01), (0.5, 0.01), (1.0, 0.1)):
                compare(correlated, l1_ratio, smallest)
