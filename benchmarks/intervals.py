"""Time every metric, interval and comparison for 1,000 synthetic patients and ten models.

python benchmarks/intervals.py
"""

import time

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from radnet.cohort.outcome import Classes
from radnet.evaluation.bootstrap import patient_weights
from radnet.evaluation.comparison import compare
from radnet.evaluation.metrics import metric_table, resampled_metrics
from radnet.evaluation.scored import Scored
from radnet.evaluation.subgroups import subgroup_table

random, ids = np.random.default_rng(0), np.arange(1000)
truth, models = random.integers(0, 2, 1000), []
for number in range(10):
    risk = expit(random.normal(size=1000) + truth - 0.5)
    rows = (ids, ids, 0 * ids, truth, (risk > 0.5).astype(int), np.c_[1 - risk, risk])
    models.append(Scored(str(number), Classes("y", ("no", "yes")), "test", *rows, 0 * ids))

start = time.perf_counter()
resampled = [resampled_metrics(model, 0) for model in models]
for model, found in zip(models, resampled, strict=True):
    metric_table(model, found)
    compare(models[0], model, resampled[0]["auc"], found["auc"])
groups = pd.DataFrame(random.choice(["a", "b"], (1000, 3)), columns=["sex", "age", "site"])
subgroup_table(models[0], groups, 0)
print(f"{time.perf_counter() - start:.1f} s")

start, weights = time.perf_counter(), patient_weights(ids, 0)
for row in weights:
    roc_auc_score(truth, risk, sample_weight=row)
print(f"{time.perf_counter() - start:.1f} s for one model's AUC alone with scikit-learn")
