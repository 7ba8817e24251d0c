"""An inner fold's classifier gets no score from a CNN that saw the fold's held-out patients."""

import numpy as np
import pytest

from radnet.estimators.cnn import CrossFittedCnn
from radnet.estimators.estimator import Estimator
from radnet.estimators.prepared import PreparedRows
from radnet.features.table import FeatureTable, parse_features
from tests.support import classifier, planted

IMAGES = {"channels": ("ct",), "regions": ("lesion",)}


def study(patients=15):
    """Two cases for each patient, whose crops hold the patient's number."""
    table, outcome = planted(patients, 3)
    table = table.loc[table.index.repeat(2)]
    crops = np.ones((len(table), 2, 16, 16, 16), np.float16)
    crops[:, 0] = table.index.to_numpy()[:, None, None, None]
    ids, table = table.index, table.reset_index(drop=True)
    samples = FeatureTable(
        table, parse_features(table, ()), ids.to_series(table.index), table["f0"] * np.nan, crops
    )
    return samples, outcome.repeat(2)


@pytest.fixture
def trained_on(monkeypatch):
    """Each network's training patients. A network's score is its place in this list."""
    seen = []

    class Numbered:
        def __init__(self, crops, *_):
            self.number = len(seen)
            seen.append(set(crops[:, 0, 0, 0, 0].astype(int)))

        def logits(self, crops):
            return np.tile([0.0, self.number], (len(crops), 1))

    monkeypatch.setattr(CrossFittedCnn, "_fit_one", Numbered)
    return seen


def take_the_score(monkeypatch):
    """These networks' scores are noise, which a classifier would otherwise leave out."""
    monkeypatch.setattr(Estimator, "_cnn_shares", lambda *_: ())


@pytest.mark.parametrize(
    "overrides",
    [
        ("model=logistic", "search=random", "search.trials=2", "inner_repeats=2"),
        ("model=best", "model.members=[logistic,tree]"),
        ("model=ensemble", "model.members=[logistic,tree]", "model.method=stacking"),
        ("model=logistic", "calibration=sigmoid", "threshold=youden"),
        ("model=logistic",),
    ],
    ids=["search", "best", "stacking", "calibration and threshold", "chain"],
)
def test_each_inner_fold_has_cnns_of_its_own(overrides, trained_on, monkeypatch):
    fit, fits = PreparedRows.fit, []

    def recorded(rows, candidate):
        networks = rows.inputs[:, -1].astype(int)
        fits.append((set(rows.patients), set().union(*(trained_on[n] for n in networks))))
        assert all(p not in trained_on[n] for p, n in zip(rows.patients, networks, strict=True))
        return fit(rows, candidate)

    monkeypatch.setattr(PreparedRows, "fit", recorded)
    take_the_score(monkeypatch)
    model = classifier(*overrides, "deep=cnn", "inner_folds=3", **IMAGES)
    (model.fit_out_of_fold if len(overrides) == 1 else model.fit)(*study(), {})
    assert {len(patients) for patients, _ in fits} == {10, 15}
    assert all(seen == patients for patients, seen in fits)


def test_the_default_model_trains_three_cnns_and_models_share_those_of_inner_folds(
    trained_on, monkeypatch
):
    shared = {}
    classifier("deep=cnn", **IMAGES).fit(*study(), shared)
    assert len(trained_on) == 3
    take_the_score(monkeypatch)
    for other in ("balance=none", "balance=weights"):
        model = classifier("model=logistic", "deep=cnn", "threshold=youden", other, **IMAGES)
        model.fit(*study(), shared)
    assert len(trained_on) == 3 + 5 * 3


def test_a_class_of_two_patients_is_enough_for_inner_folds():
    samples, _ = study(6)
    outcome = np.repeat([1, 1, 0, 0, 0, 0], 2)
    model = classifier("model=logistic", "deep=cnn", "deep.epochs=1", **IMAGES)
    np.testing.assert_allclose(model.fit_out_of_fold(samples, outcome, {}).sum(axis=1), 1)
