"""Prediction sets, and the cases that are marked as unlike the training cohort."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from sklearn.model_selection import KFold

import radnet as package
from radnet.cohort.outcome import Classes
from radnet.estimators.chain import Prediction
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges
from radnet.evaluation.scored import Scored
from tests.support import SMALL_DEMO, located, planted, radnet, read, train_table, write_table


def scored(probabilities, truth, patients=None):
    ids = np.arange(len(truth))
    names = tuple("abc"[: probabilities.shape[1]])
    patients = ids if patients is None else patients
    return Scored(
        "m", Classes("t", names), "cv", ids, patients, ids * 0, truth, truth, probabilities, ids * 0
    )


def prediction(probabilities):
    table = pd.DataFrame(probabilities, columns=list("abc"[: np.shape(probabilities)[1]]))
    return Prediction(Classes("t", tuple(table)), table, table.idxmax(axis=1))


def test_a_class_is_ruled_out_below_the_rank_that_the_coverage_allows():
    # With 19 patients of b and 90%, b stays if at least two of them got as little or less.
    own = np.arange(1, 20) / 100
    both = np.column_stack([1 - own, own])
    conformal = Conformal.fit(scored(np.vstack([both, both]), np.repeat([1, 0], 19)))
    found = conformal.sets(prediction([[0.981, 0.019], [0.98, 0.02], [0.5001, 0.4999]]), 0.9)
    assert found.tolist() == ["a", "a | b", "a | b"]


def test_many_cases_of_few_patients_rule_nothing_out():
    sure = np.tile([[0.99, 0.01], [0.01, 0.99]], (100, 1))
    truth, new = np.tile([0, 1], 100), prediction([[0.995, 0.005]])
    assert Conformal.fit(scored(sure, truth)).sets(new, 0.9).item() == "a"
    few = scored(sure, truth, patients=np.arange(200) % 8)
    assert Conformal.fit(few).sets(new, 0.9).item() == "a | b"


def test_each_class_is_covered_even_by_an_overconfident_model_with_a_rare_class():
    random, covered = np.random.default_rng(0), []

    def draw(count):
        truth = random.choice(3, count, p=[0.6, 0.3, 0.1])
        odds = np.exp(4 * (random.standard_normal((count, 3)) + np.eye(3)[truth] + [1, 0.5, 0]))
        return odds / odds.sum(axis=1, keepdims=True), truth

    for _ in range(40):
        probabilities, truth = draw(300)
        sets = Conformal.fit(scored(*draw(400))).sets(prediction(probabilities), 0.9)
        covered += [(k, "abc"[k] in found) for k, found in zip(truth, sets, strict=True)]
    shares = pd.DataFrame(covered).groupby(0)[1].mean()
    assert shares.between(0.88, 0.95).all()


@pytest.mark.parametrize("name", ["ucsf_glioma", "tcga_glioma"])
def test_few_real_patients_are_unlike_the_rest_of_their_cohort(shared_data, name):
    table = pd.read_csv(shared_data / "tables" / f"{name}.csv").select_dtypes("number")
    marked = set()
    for fitted, held in KFold(5, shuffle=True, random_state=0).split(table):
        encoder = Encoder.fit(table.iloc[fitted])
        ranges = FeatureRanges.fit(table.iloc[fitted], encoder)
        marked |= {case for case, _ in ranges.unusual(table.iloc[held], encoder)}
    print(name, len(marked), len(table))
    assert len(marked) / len(table) < 0.05


def test_a_saved_model_gives_sets_and_marks_odd_rows(tmp_path):
    table, outcome = planted(rows=200, effect=2)
    assert train_table(write_table(tmp_path / "t.csv", table, outcome), tmp_path / "run") == 0
    new, truth = planted(rows=400, effect=2, seed=1)
    new.loc[0, "f7"] = 40
    new.loc[1] = np.resize([-3.0, 3.0], 20)
    model = package.load_model(tmp_path / "run")
    found = model.predict(new.assign(case_id=range(400)))
    assert found["status"].tolist() == ["review"] * 2 + ["ok"] * 398
    assert "range: f7" in found["message"][0] and "together" in found["message"][1]
    sure = model.predict(new.assign(case_id=range(400)), coverage=0.98)["set_outcome"]
    names = np.array(["no", "yes"])[truth]
    for sets, least, most in ((found["set_outcome"], 0.87, 0.96), (sure, 0.96, 1)):
        assert least <= np.mean([n in s for n, s in zip(names, sets, strict=True)]) <= most
    assert (sure == "no | yes").sum() > (found["set_outcome"] == "no | yes").sum()


def test_slices_thicker_than_any_in_training_are_marked(demo_run, demo_table, tmp_path):
    row = pd.read_csv(demo_table)[:1].drop(columns="mask")
    row["t1c"] = str(demo_table.parent / row["t1c"].item())
    flair = sitk.ReadImage(demo_table.parent / row["flair"].item())
    sitk.WriteImage(sitk.BinShrink(flair, [1, 1, 3]), tmp_path / "thick.nii")
    model = package.load_model(demo_run)
    found = model.predict(row.assign(flair=str(tmp_path / "thick.nii"))).iloc[0]
    assert found["status"] == "review" and "flair has slices of 7.5 mm" in found["message"]
    assert found["mask_uncertainty"] > 0 and "mask_uncertainty" in read(demo_run, "cases")
    lacking = model.predict(row.drop(columns="flair")).iloc[0]
    assert lacking["status"] == "failed" and "no flair image" in lacking["message"]


def test_a_sequence_that_the_model_can_do_without_may_be_missing(demo_table, tmp_path):
    small = [*SMALL_DEMO, "segmenter.channel_dropout=0.5", "model=logistic", "deep=none"]
    flair_alone = ["groups.only=[flair]", "groups.without=[shape]"]
    assert radnet("train", *small, *flair_alone, out=tmp_path / "run") == 0
    table = located(demo_table, 2).drop(columns="mask")
    table.loc[0, "t1c"] = table.loc[1, "flair"] = ""
    table.to_csv(tmp_path / "new.csv", index=False)
    paths = {"checkpoint": tmp_path / "run", "input": tmp_path / "new.csv", "out": tmp_path / "out"}
    assert radnet("predict", **paths) == 1
    found = read(tmp_path / "out", "predictions")
    assert found["status"].tolist() == ["review", "failed"]
    assert "no t1c" in found["message"][0] and "no flair" in found["message"][1]
    assert (tmp_path / "out" / "reports" / "synthetic-001.html").exists()
