"""Nothing that is held out reaches a fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from radnet.estimators import rows
from radnet.features.crop import lesion_crop
from radnet.features.table import FeatureTable, parse_features
from radnet.files import folder_digests
from radnet.model import Model
from tests.support import SMALL_DEMO, classifier, planted, radnet, read, train_table, write_table

SAME_COHORT = [text for text in SMALL_DEMO if not text.startswith("segmenter.")]
EVERY_STEP = [
    ("model=auto", "harmonize=combat", "select=[correlation,ttest]", "balance=smote"),
    ("model=svm", "select=anova", "search=random", "search.trials=3", "threshold=youden"),
    ("model=dnn", "select=lasso", "calibration=sigmoid", "model.seeds=2", "inner_folds=2"),
    ("model=ensemble", "model.method=stacking", "model.members=[logistic,knn]", "select=rfe"),
    ("model=best", "model.members=[logistic,lda]", "target=[outcome,second]", "balance=weights"),
]


@pytest.mark.parametrize("overrides", EVERY_STEP, ids=lambda overrides: overrides[0])
def test_changing_held_out_rows_and_labels_leaves_the_model_the_same(tmp_path, overrides):
    table, outcome = planted(90, 15)
    held = np.arange(90) >= 60
    other = table.mask(np.tile(held[:, None], 15), 100 * planted(90, 15, seed=1)[0])
    digests = []
    for name, values, labels in (("a", table, outcome), ("b", other, outcome ^ held)):
        columns = {"split": np.where(held, "test", "train"), "site": np.arange(90) % 3}
        second = np.where(labels ^ (np.arange(90) % 5 == 0), "p", "q")
        path = write_table(tmp_path / f"{name}.csv", values, labels, second=second, **columns)
        assert train_table(path, tmp_path / name, "validation.folds=2", *overrides) == 0
        chain = Model.load(tmp_path / name / "model").chain
        found = chain.predict(FeatureTable.of(table.assign(site="0"), ()))[0]
        digests.append(pd.concat([one.scores for one in found.values()], axis=1))
    pd.testing.assert_frame_equal(*digests, check_exact=True)
    first, second = (read(tmp_path / name, "predictions").query("split == 'cv'") for name in "ab")
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_held_out_masks_and_labels_reach_neither_the_segmenter_nor_the_cnn(demo_table, tmp_path):
    table = pd.read_csv(demo_table)[:16].assign(grade=["low", "high"] * 8)
    for column in ("t1c", "flair", "mask"):
        table[column] = str(demo_table.parent) + "/" + table[column]
    table["split"] = ["train"] * 12 + ["test"] * 4
    changed = table.copy()
    changed.loc[12:, ["grade", "mask"]] = table.loc[12:, ["grade", "mask"]].to_numpy()[::-1]
    small = [text for text in SMALL_DEMO if "demo" not in text and "steps" not in text]
    for name, cohort in (("a", table), ("b", changed)):
        cohort.to_csv(tmp_path / f"{name}.csv", index=False)
        own = ["data.demo=null", f"data.table={tmp_path / name}.csv", "model=xgboost", "cache=none"]
        assert radnet("train", *small, *own, "segmenter.steps=40", out=tmp_path / name) == 0
    assert folder_digests(tmp_path / "a" / "model").keys() > {"classifier/link0/cnn0.safetensors"}
    first, second = (folder_digests(tmp_path / name / "model") for name in "ab")
    assert first == second


def test_no_patient_is_on_both_sides_of_any_inner_fold(monkeypatch):
    """Each patient has three copies of one row of noise, which any such fold would recognise."""
    table, outcome = planted(40, 30, effect=0)
    table = table.assign(patient_id=range(40)).loc[np.repeat(range(40), 3)].reset_index(drop=True)
    outcome, dealt, deal = np.repeat(outcome, 3), [], rows.patient_folds

    def record(patients, *arguments):
        dealt.append(pd.Series(deal(patients, *arguments), patients))
        return dealt[-1].to_numpy()

    monkeypatch.setattr(rows, "patient_folds", record)
    options = ("model=best", "model.members=[knn,dnn,svm]", "models.dnn.seeds=2", "inner_folds=3")
    model = classifier(*options, "select=rfe", "select.rfe.ranker=logistic").fit(table, outcome)
    assert max(row["inner_auc"] for row in model.leaderboard_) < 0.75
    assert len(dealt) > 6 and all(len(folds) == 3 * folds.index.nunique() for folds in dealt)
    assert all(folds.groupby(level=0).nunique().max() == 1 for folds in dealt)
    unaware = classifier("model=best", "model.members=[knn]").fit(
        table.drop(columns="patient_id"), outcome
    )
    assert unaware.leaderboard_[0]["inner_auc"] > 0.9


def test_the_cnns_score_of_noise_is_chance_even_for_its_training_cases():
    random, outcome = np.random.default_rng(0), np.repeat(np.arange(40) % 2, 2)
    crops = np.repeat(
        random.normal(size=(40, 9, 16, 16, 16)) + random.normal(size=(40, 9, 1, 1, 1)), 2, axis=0
    )
    crops[:, 8] = 1
    table = pd.DataFrame({"x": random.normal(size=80)})
    samples = FeatureTable(
        table,
        parse_features(table, ()),
        pd.Series(np.arange(80) // 2),
        table["x"] * np.nan,
        crops.astype(np.float16),
    )
    model = classifier(
        "model=logistic", "deep=cnn", "deep.epochs=40", channels=tuple("abcdefgh"), regions=("r",)
    )
    shared = {}
    model.fit(samples, outcome, shared)
    ((cnn, out_of_fold),) = (one for one in shared.values() if isinstance(one, tuple))
    assert roc_auc_score(outcome, out_of_fold) < 0.68
    assert roc_auc_score(outcome, cnn.columns(samples.crops)) > 0.85


@pytest.mark.parametrize("model", ["dnn", "logistic"])
def test_a_network_does_not_depend_on_the_number_of_threads(model):
    import torch

    table, outcome = planted(24, 3)
    crops = np.random.default_rng(0).normal(size=(24, 2, 16, 16, 16)).astype(np.float16)
    samples = FeatureTable(
        table,
        parse_features(table, ()),
        table.index.to_series(),
        table["f0"] * np.nan,
        np.abs(crops),
    )
    small = (
        "deep=cnn",
        "deep.epochs=1",
        "deep.folds=2",
        "models.dnn.seeds=2",
        "models.dnn.epochs=1",
    )
    found, before = [], torch.get_num_threads()
    for threads in (1, 3):
        torch.set_num_threads(threads)
        fitted = classifier(f"model={model}", *small, channels=("ct",), regions=("lesion",))
        found.append(fitted.fit(samples, outcome).predict_proba(samples))
    torch.set_num_threads(before)
    np.testing.assert_array_equal(*found)


def test_the_crop_does_not_show_where_the_scan_was_cut():
    random = np.random.default_rng(0)
    image, lesion = random.normal(size=(1, 9, 12, 12)), np.zeros((1, 9, 12, 12), dtype=bool)
    lesion[0, 1:8, 3:9, 2:7] = True
    pads = ((0, 0), (20, 3), (0, 9), (5, 5))
    wider = np.pad(image, pads, constant_values=7), np.pad(lesion, pads)
    tight = lesion_crop(image, lesion, 1.0, 24, 16)
    np.testing.assert_array_equal(tight, lesion_crop(*wider, 1.0, 24, 16))
    assert tight[1].sum(dtype=float) * 1.5**3 == pytest.approx(lesion.sum(), rel=1e-3)


def test_no_mask_comes_from_a_network_that_saw_its_patient(demo_run):
    cases = read(demo_run, "audit_cases").query("step == 'segmenter'")
    held_out = set(read(demo_run, "cases").query("split == 'test'")["case_id"])
    assert cases.query("role == 'predicted'")["case_id"].nunique() == 24
    assert cases["fit"].nunique() == 3 and not cases.duplicated(["fit", "case_id"]).any()
    assert set(cases.query("role == 'fitted on'")["case_id"]) == set(cases["case_id"]) - held_out


def test_a_loaded_segmenter_that_saw_these_scans_is_reported(demo_run, tmp_path, capsys):
    loaded = f"segmenter.path={demo_run / 'model'}"
    assert radnet("train", *SAME_COHORT, "model=logistic", "deep=none", loaded, out=tmp_path) == 0
    assert "18 of 24 cases are among those that the segmenter was" in capsys.readouterr().err
    assert not read(tmp_path, "audit")["patients_in_both"].any()
    pd.testing.assert_series_equal(*(read(run, "cases")["dice_wt"] for run in (tmp_path, demo_run)))


def test_masks_from_a_network_that_saw_the_patient_are_reported(
    demo_run, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(
        "radnet.segmentation.ensemble.Ensemble.holding_out", lambda self, marks: self
    )
    loaded = f"segmenter.path={demo_run / 'model'}"
    assert radnet("train", *SAME_COHORT, "model=logistic", "deep=none", loaded, out=tmp_path) == 0
    assert "segmenter was trained on 18 of the patients" in capsys.readouterr().err


def test_one_image_under_two_patients_is_refused(demo_table, tmp_path, capsys):
    table = pd.read_csv(demo_table)
    table.loc[1, ["t1c", "flair"]] = table.loc[0, ["t1c", "flair"]]
    for column in ("t1c", "flair", "mask"):
        table[column] = str(demo_table.parent) + "/" + table[column]
    table.to_csv(tmp_path / "t.csv", index=False)
    own = ["data.demo=null", f"data.table={tmp_path / 't.csv'}", "validation.folds=2"]
    assert radnet("train", *own, out=tmp_path / "out") == 2
    assert "synthetic-001 and synthetic-002 have the same" in capsys.readouterr().err
