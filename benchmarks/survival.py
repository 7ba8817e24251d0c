"""The cross-validated C-index of `auto` and of single models on the two glioma tables.

python benchmarks/survival.py DATA_FOLDER [SEEDS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import radnet
from radnet.cohort.statistics.survival import stratified_c
from radnet.execution.console import console

MODELS = {
    "auto": {"model": "auto"},
    "ridge": {"model": "cox"},
    "lasso": {"model": {"name": "cox", "l1_ratio": 1.0}},
    "xgboost": {"model": "xgboost"},
    "age": {"model": "cox", "groups__only": ["clinical"]},
}
STUDY = {"target": "os_days", "event": "dead", "data__clinical": ["age"], "validation": "cv"}
LEAN = {"explain": "none", "incremental": "none", "subgroups": [], "workers": 1}


def c_indices(table, seed):
    runs = {
        name: radnet.train(table, seed=seed, **STUDY, **LEAN, **settings).predictions
        for name, settings in MODELS.items()
    }
    risks = pd.DataFrame({name: run["risk_os_days"] for name, run in runs.items()})
    risks["blend"] = risks[["ridge", "lasso", "xgboost"]].mean(axis=1)
    rows = runs["auto"]
    truth, folds = rows[["true_os_days", "true_dead"]].to_numpy(), rows["fold"].to_numpy(int)
    ones = np.ones((1, len(rows)))
    found = {name: stratified_c(truth, risks[name].to_numpy(), ones, folds)[0] for name in risks}
    return found | {
        "auto, pooled": stratified_c(truth, risks["auto"].to_numpy(), ones, 0 * folds)[0]
    }


if __name__ == "__main__":
    console.quiet = True
    folder, seeds = Path(sys.argv[1]) / "tables", range(int(sys.argv[2]) if sys.argv[2:] else 5)
    for name in ("tcga_glioma.csv", "ucsf_glioma.csv"):
        table = pd.read_csv(folder / name).merge(pd.read_csv(folder / "survival" / name))
        results = pd.DataFrame(
            c_indices(table.drop(columns="site", errors="ignore"), s) for s in seeds
        )
        print(name, pd.concat([results, results.agg(["mean"])]).round(3), sep="\n", flush=True)
