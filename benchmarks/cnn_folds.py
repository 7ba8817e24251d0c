"""How optimistic inner folds are when they reuse the CNN's scores, on synthetic crops.

python benchmarks/cnn_folds.py SEEDS [linear]

Each inner fold's classifier is scored on its held-out rows and on new cases. The difference in AUC
is the bias. The Brier scores are for the sigmoid of an SVM.
`linear` puts a ridge regression in place of each CNN, which is quick enough for hundreds of seeds.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, roc_auc_score

from radnet.cohort.outcome import Classes
from radnet.estimators.cnn import CrossFittedCnn
from radnet.estimators.estimator import Estimator
from radnet.estimators.member import Head
from radnet.estimators.scoring import Platt
from radnet.estimators.settings import InputLayout
from radnet.estimators.training_set import TrainingSet
from radnet.execution.console import console
from radnet.features.table import FeatureTable, parse_features
from radnet.settings.commands import Link
from radnet.settings.compose import compose, parse_settings
from radnet.study.plans import model_settings

TRAINING, NEW = 60, 300
EFFECTS = {"noise": 0.0, "weak signal": 0.7}


def cohort(cases, effect, random):
    """Three columns of noise, and crops whose brightness differs by `effect` deviations."""
    classes = np.arange(cases) % 2
    crops = np.ones((cases, 2, 16, 16, 16), np.float16)
    brightness = random.normal(effect * classes)[:, None, None, None]
    crops[:, 0] = 0.3 * brightness + random.normal(size=(cases, 16, 16, 16))
    table = pd.DataFrame(random.normal(size=(cases, 3))).add_prefix("f")
    return FeatureTable(
        table, parse_features(table, ()), table.index.to_series(), table["f0"] * np.nan, crops
    ), classes


class Linear:
    """A ridge regression on a crop's brightness and four of its voxels."""

    def __init__(self, crops, classes, device):
        inputs = self.inputs(crops)
        self.mean = inputs.mean(axis=0)
        centred = inputs - self.mean
        self.weights = np.linalg.solve(centred.T @ centred + 5 * np.eye(5), centred.T @ classes)

    def inputs(self, crops):
        return np.c_[crops[:, 0].mean(axis=(1, 2, 3), dtype=float) / 0.3, crops[:, 0, 0, 0, :4]]

    def logits(self, crops):
        return np.outer((self.inputs(crops) - self.mean) @ self.weights, [0, 4])


def trial(settings, effect, seed, sigmoids):
    random = np.random.default_rng(seed)
    (samples, classes), (new, truth) = cohort(TRAINING, effect, random), cohort(NEW, effect, random)
    layout, shared, found = InputLayout((), ("ct",), ("lesion",)), {}, {}

    def fitted(name):
        plan = replace(
            model_settings(settings, Classes("y", ("a", "b")), layout, Link(model=name)), seed=seed
        )
        return Estimator(plan).fit(samples, classes, shared)

    model = fitted("logistic")
    (training,) = (one for one in shared.values() if isinstance(one, TrainingSet))
    columns, of_new = CrossFittedCnn.columns, []

    def also_new(cnn, crops):
        of_new.append(columns(cnn, new.crops))
        return columns(cnn, crops)

    CrossFittedCnn.columns = also_new
    nested = training._inner(0, nested=True)
    CrossFittedCnn.columns = columns
    # A held-out row's reused score comes from one network, so a new case's must too.
    singly = [np.diff(network.logits(new.crops)) for network in model.cnn_.networks]
    ways = {
        "reused": (training._inner(0, nested=False), (singly * 5)[:5]),
        "nested": (nested, of_new),
    }
    for way, (folds, scores) in ways.items():
        aucs = []
        for (rows, held, inputs), score in zip(folds, scores, strict=True):
            member = rows.fit(model.head_.only.candidate)
            pairs = (classes[held], inputs), (truth, rows.transform(new, score))
            aucs.append([roc_auc_score(y, np.diff(member.logits(x))) for y, x in pairs])
        inner, true = np.mean(aucs, axis=0)
        found |= {f"{way}: inner AUC": inner, f"{way}: new AUC": true, f"{way}: bias": inner - true}
    found["bias, reused less nested"] = found["reused: bias"] - found["nested: bias"]

    for name in sigmoids:
        model = fitted(name)
        inputs, members = model.inputs(new), dict(model.head_.members)
        key = next(key for key, one in members.items() if one.candidate.model.name == "svm")
        logits = training._raw_out_of_fold(members[key].candidate, 0, nested=True)
        members[key] = replace(members[key], sigmoid=Platt.fit(logits, classes))
        reused, fresh = (
            brier_score_loss(truth, softmax(head.logits(inputs), axis=1)[:, 1])
            for head in (model.head_, Head(members, model.head_.blend))
        )
        found |= {f"{name}: Brier": reused, f"{name}: Brier, reused less nested": reused - fresh}
    return found


if __name__ == "__main__":
    console.quiet = True
    # The classifier takes the CNN's score even where it does not help.
    Estimator._cnn_shares = lambda *_: ()
    seeds, sigmoids = int(sys.argv[1]), ("svm",)
    if "linear" in sys.argv:
        CrossFittedCnn._fit_one, sigmoids = Linear, ()
    settings = parse_settings("train", compose("train", ["data=table", "deep=cnn", "deep.width=4"]))
    for name, effect in EFFECTS.items():
        table = pd.DataFrame(trial(settings, effect, seed, sigmoids) for seed in range(seeds))
        print(f"\n{name}, {seeds} seeds\n{table.agg(['mean', 'sem']).T.round(4)}", flush=True)
