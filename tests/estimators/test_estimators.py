"""One battery for every classifier and learned step."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from radnet.errors import InputError
from radnet.estimators.chain import Chain
from radnet.evaluation.novelty import VoxelRanges
from radnet.model import Model, ModelInputs
from radnet.model.training_summary import TrainingSummary
from radnet.settings.compose import CONF
from tests.support import classifier, planted

# The experiments' combinations of the other classifiers, which are tested with them.
COMBINATIONS = ("best_of_twelve", "ensemble_of_six", "svm_then_logistic")
# These have the battery of test_other_outcomes.py.
NOT_FOR_CLASSES = ("cox", "linear")


def options(group):
    names = {path.stem for path in (CONF / group).glob("*.yaml")}
    return sorted(names - {"none", *COMBINATIONS, *NOT_FOR_CLASSES})


# Smaller than the defaults, for speed.
SMALL = (
    "models.forest.n_estimators=30",
    "models.extra_trees.n_estimators=30",
    "models.gradient_boosting.n_estimators=50",
    "models.adaboost.n_estimators=20",
    "models.dnn.seeds=2",
    "inner_folds=3",
)
MODELS = [(f"model={name}", *SMALL) for name in options("model")]
STEPS = [
    ("model=logistic", "data.clinical=[age,sex]", step)
    for step in [
        *(
            f"{g}={name}"
            for g in ("select", "harmonize", "balance", "search")
            for name in options(g)
        ),
        "select=[correlation,ttest,rfe]",
        "calibration=sigmoid",
        "threshold=youden",
        "threshold=f1",
    ]
]
OTHERS = [
    ("model=ensemble", "model.method=stacking", *SMALL),
    ("model=knn", "balance=weights"),
    ("model=dnn", "balance=smote", "model.seeds=2"),
    ("model=dnn", "balance=weights", "model.seeds=2"),
    ("model=svm", "search=grid", "select=anova"),
]


def label(overrides):
    return " ".join(text for text in overrides if text not in (*SMALL, "data.clinical=[age,sex]"))


def messy(rows, classes, seed, effect=2.5):
    """Unequal classes, gaps, a category, a constant, sites and several cases a patient."""
    table, outcome = planted(rows, 12, classes, effect, seed)
    random = np.random.default_rng(seed)
    table.iloc[::9, 3] = np.nan
    table = table.assign(
        age=random.normal(60, 10, rows),
        sex=random.choice(["f", "m"], rows).astype(object),
        constant=1.0,
        site=random.choice(["north", "south"], rows),
        patient_id=np.arange(rows) // 2,
    ).rename(columns={"f2": "f2[a]:b"})
    keep = (outcome > 0) | (np.arange(rows) % 5 > 1)
    return table[keep], outcome[keep]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("overrides", MODELS + STEPS + OTHERS, ids=label)
def test_every_option_passes_the_battery(overrides, classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = classifier(*overrides, classes=classes, clinical=("age", "sex"))
    (table, outcome), (new, truth) = messy(105, classes, 0), messy(150, classes, 1)
    with pytest.raises(NotFittedError):
        model.predict(new)
    before = table.copy()
    found = model.fit(table, outcome).predict_proba(new)
    assert table.equals(before) and not list(tmp_path.iterdir())

    assert found.shape == (len(new), classes) and (found >= 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert roc_auc_score(truth == 1, found[:, 1]) > 0.8
    assert (model.predict(new) == truth).mean() > 0.6

    # A case's result depends neither on the other cases nor on the order of the columns.
    np.testing.assert_allclose(model.predict_proba(new.iloc[7:8, ::-1]), found[7:8], atol=1e-6)
    if classes == 2:
        np.testing.assert_array_equal(clone(model).fit(table, outcome).predict_proba(new), found)

    chain = Chain("model", {"y": model}, "none", {})
    study, known = (
        ModelInputs(False, {}, (), None, None, None),
        TrainingSummary({}, {}, VoxelRanges({})),
    )
    Model(study, None, chain, (), known).save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model").chain.links["y"]
    np.testing.assert_array_equal(loaded.predict_proba(new), found)
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".pkl", ".pt", ".joblib")]


@pytest.mark.parametrize(
    "overrides", [*STEPS, ("model=auto",), ("model=dnn", *SMALL), ("model=best", *SMALL)], ids=label
)
def test_noise_gives_chance(overrides):
    """With 300 columns of noise, any step that saw the held-out rows would be far above 0.5."""
    table, outcome = planted(120, 300, effect=0, seed=5)
    outcome = outcome * (np.arange(120) % 6 != 1)
    table = table.assign(site=np.arange(120) // 40, age=table["f0"], sex="f").astype({"site": str})
    model = classifier(*overrides, clinical=("age", "sex"))
    risk = cross_val_predict(model, table, outcome, cv=3, method="predict_proba")[:, 1]
    assert roc_auc_score(outcome, risk) < 0.63


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("model=xgboost", "+model.max_dept=2"), "no setting max_dept"),
        (("model=logistic", "model.C=-1"), "'C' parameter"),
        (("model=dnn", "model.dropout=2"), "model.dropout"),
        (("model=logistic", "select=anova", "select.anova.k=0"), "select.anova.k"),
        (("model=ensemble", "model.members=[forst]"), "no member 'forst'"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(overrides, message):
    with pytest.raises(InputError, match=message):
        classifier(*overrides).fit(*planted(40))
