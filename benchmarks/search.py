"""A grid search in radnet and in a plain scikit-learn pipeline: same candidates, same folds.

python benchmarks/search.py DATA_FOLDER
"""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from radnet.cohort.outcome import Classes
from radnet.estimators.rows import patient_splits
from radnet.execution.console import console


def plain_pipeline(classifier):
    """radnet's steps from scikit-learn's parts."""
    return make_pipeline(
        SimpleImputer(strategy="median"),
        RobustScaler(unit_variance=True),
        FunctionTransformer(lambda values: 2 * np.arcsinh(values / 2)),
        SelectKBest(),
        classifier,
    )


def library_auc(truth, scores):
    return roc_auc_score(truth, scores[:, 1])


def main():
    from models import classifier

    console.quiet = True
    classifier(["model=svm"]).fit(pd.DataFrame(np.eye(20)).add_prefix("f"), np.arange(20) % 2)
    for name in ("Li2020", "Dong2022"):
        path = Path(sys.argv[1], "tables", "radmlbench", f"{name}.csv.gz")
        table = pd.read_csv(path, index_col="case_id")
        outcome = table.pop("outcome").to_numpy(int)
        # The two scale a column without an interquartile range differently.
        table = table.loc[:, table.quantile(0.65) > table.quantile(0.35)]
        for kind, estimator in (("logistic", LogisticRegression(max_iter=2000)), ("svm", SVC())):
            ours = classifier([f"model={kind}", "select=anova", "search=grid"])
            step = type(estimator).__name__.lower()
            space = {f"{step}__{k}": v for k, v in ours.settings.model.members[kind].space.items()}
            space["selectkbest__k"] = ours.settings.select[0].space["k"]
            folds = patient_splits(Classes("y", ("0", "1")), np.arange(len(table)), outcome, 5, 0)
            pipeline = plain_pipeline(estimator)
            theirs = GridSearchCV(pipeline, space, scoring="roc_auc", cv=folds)
            seconds = []
            for model, data in ((ours, table), (theirs, table.to_numpy())):
                start = time.process_time()
                with threadpool_limits(1):
                    model.fit(data, outcome)
                seconds.append(time.process_time() - start)
            with (
                mock.patch("radnet.cohort.statistics.classes.macro_auc", library_auc),
                threadpool_limits(1),
            ):
                start = time.process_time()
                ours.fit(table, outcome)
                with_library = time.process_time() - start
            scores = sorted(row["inner_auc"] for row in ours.leaderboard_)
            gap = np.abs(scores - np.sort(theirs.cv_results_["mean_test_score"])).max()
            print(
                f"{name} {table.shape}, {kind}, {len(scores)} candidates:"
                f" radnet {seconds[0]:.2f} s,"
                f" with scikit-learn's AUC {with_library:.2f} s,"
                f" pipeline {seconds[1]:.2f} s, {seconds[1] / seconds[0]:.1f}x;"
                f" scores within {gap:.0e}"
            )


if __name__ == "__main__":
    main()
