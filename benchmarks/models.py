"""Mean AUC of a model over the radMLBench tables, in five stratified folds.

python benchmarks/models.py DATA_FOLDER [--fold-seed 0] [model=dnn ...]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_validate

from radnet.cohort.outcome import Classes
from radnet.estimators.estimator import Estimator
from radnet.estimators.settings import InputLayout
from radnet.execution.console import console
from radnet.settings.commands import Link
from radnet.settings.compose import compose, parse_settings
from radnet.study.plans import model_settings

METRICS = ["roc_auc", "neg_brier_score"]


def classifier(overrides):
    settings = parse_settings("train", compose("train", ["data=table", *overrides]))
    return Estimator(model_settings(settings, Classes("y", ("0", "1")), InputLayout(), Link()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fold-seed", type=int, default=0)
    arguments, overrides = parser.parse_known_args()
    console.quiet = True
    model, scores, briers = classifier(overrides), {}, []
    folds = StratifiedKFold(5, shuffle=True, random_state=arguments.fold_seed)
    for path in sorted((arguments.data / "tables" / "radmlbench").iterdir()):
        table = pd.read_csv(path, index_col="case_id")
        outcome = table.pop("outcome").astype(int)
        found = cross_validate(
            model, table, outcome, cv=folds, scoring=METRICS, error_score="raise"
        )
        scores[path.name.split(".")[0]] = found["test_roc_auc"].mean()
        briers.append(-found["test_neg_brier_score"].mean())
    print(" ".join(overrides) or "model=auto", f"mean AUC {np.mean(list(scores.values())):.4f}")
    print(f"  mean Brier score {np.mean(briers):.4f}")
    print("  " + ", ".join(f"{name} {score:.3f}" for name, score in scores.items()))
    noise = np.random.default_rng(0).standard_normal((200, 1000))
    start = time.perf_counter()
    model.fit(pd.DataFrame(noise).add_prefix("f"), np.arange(200) % 2)
    print(f"  one fit of 200 x 1,000: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
