import warnings

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import radnet
from radnet.errors import InputError

QUICK = {"model": "logistic", "explain": "none", "workers": 1, "figures": False, "target": "y"}
FEATURES = [f"f{n}" for n in range(6)]


def scans(patients=120):
    """Two rows for each patient, the later first. Only the change in f0 tells the outcome."""
    random = np.random.default_rng(0)
    y = np.arange(patients) % 2
    first = random.normal(100, 10, (patients, len(FEATURES)))
    later = first + random.normal(0, 1, first.shape)
    later[:, 0] -= 2.5 * y
    return pd.concat(
        pd.DataFrame(values, [f"p{n}_{when}" for n in range(patients)], FEATURES).assign(
            patient_id=[f"p{n}" for n in range(patients)], timepoint=when, y=y.astype(float)
        )
        for when, values in (("post", later), ("pre", first))
    ).rename_axis("case_id")


def train(table, delta="absolute", **settings):
    with warnings.catch_warnings(action="ignore"):
        return radnet.train(table, features__delta=delta, **QUICK | settings)


def said(results):
    return " ".join(map(str, results.warnings))


@pytest.fixture(scope="module")
def study():
    table = scans()
    table.loc["p0_pre", "f1"] = table.loc["p1_pre", "f1"] = table.loc["p1_post", "f1"] = 0
    table.loc["p2_pre", "f2"] = -50
    table["age"] = np.where(table["timepoint"] == "post", 40 + np.arange(240) % 37, np.nan)
    table.loc[table["timepoint"] == "pre", "y"] = np.nan
    table.loc["p7_pre", "y"] = 1
    table = table.drop(["p7_post", "p8_pre"])
    how = {"validation": "cv", "explain": "primary", "explain__cases": 6, "data__clinical": ["age"]}
    return table, train(table, "relative", estimate=True, **how)


def test_an_outcome_planted_in_the_change_is_found_with_that_group_and_not_without(study):
    table, results = study
    auc = results.tables["reference_models"].set_index("model")
    assert auc.loc["change alone", "low"] > 0.85
    assert auc.loc["first scan alone", "low"] < 0.5 < auc.loc["first scan alone", "high"]
    assert results.metrics.query("metric == 'auc'")["value"].item() > 0.85
    ablated = train(table, groups__without=["delta"], validation="cv", incremental="none")
    assert ablated.metrics.query("metric == 'auc'")["low"].item() < 0.5
    shap = results.attributions.query("method == 'shap'")
    assert shap["value"].abs().groupby(shap["feature"]).mean().idxmax() == "delta.f0"
    groups = results.tables["importance_groups"].query("method == 'shap' and kind == 'time'")
    assert groups["group"].tolist() == ["delta", "first scan"]


def test_each_patient_has_one_row_with_the_first_scan_and_its_change(study):
    table, results = study
    features = results.features.set_index("case_id")
    assert list(features.index) == [f"p{n}_pre" for n in range(120) if n not in (7, 8)]
    assert sorted(results.predictions["case_id"]) == sorted(features.index)
    assert list(features) == [*FEATURES, "age", *(f"delta.{name}" for name in FEATURES)]
    assert features.loc["p2_pre", ["f2", "age"]].tolist() == [-50, 42]
    assert features.loc["p2_pre", "delta.f2"] == pytest.approx(table.loc["p2_post", "f2"] / 50 + 1)


def test_a_zero_baseline_and_a_missing_scan_are_said(study):
    _, results = study
    change, cases = results.features["delta.f1"], results.cases.set_index("case_id")
    assert np.isnan(change[0]) and change[1] == 0
    assert "baseline of 0 in f1" in cases.loc["p0_pre", "notes"]
    assert "That is so for 1 patient, in f1" in said(results)
    assert "missing for 2 of 120 patients" in said(results)
    assert cases.query("status != 'ok'")["message"].to_dict() == {
        "p8_post": "the patient has no first scan at pre, only post",
        "p7_pre": "the patient has no follow-up scan at post, only pre",
    }


def test_a_saved_model_pairs_new_patients_as_in_training(study, tmp_path):
    table, results = study
    results.model.save(tmp_path / "model")
    model = radnet.load_model(tmp_path / "model")
    with pytest.warns(UserWarning, match="2 of 238 cases failed"):
        found = model.predict(table).set_index("case_id")
    assert len(found) == 120 and found.loc["p7_pre", "status"] == "failed"
    assert "the change is missing" in found.loc["p0_pre", "message"]
    own = table.loc[["p3_post", "p3_pre"]]
    between = own[:1].rename(index=lambda _: "p3_mid").assign(timepoint="mid", f0=0)
    for new, status in (
        (pd.concat([between, own]), "ok"),
        (own.assign(timepoint=[6, 0]), "review"),
    ):
        again = model.predict(new)
        assert again["prob_y_1"].item() == pytest.approx(found.loc["p3_pre", "prob_y_1"])
        assert again["status"].item() == status
    with pytest.warns(UserWarning) as caught:
        evaluated = model.evaluate(table, workers=1, figures=False)
    assert len(evaluated.predictions) == 118 and set(evaluated.predictions["split"]) == {"training"}
    assert any("missing for 2 of 120" in str(one.message) for one in caught)


def test_neither_a_missing_follow_up_nor_the_interval_predicts_and_both_are_flagged():
    table = scans()
    later = table["timepoint"] == "post"
    table["f0"] = table["f1"] ** 2
    table["timepoint"] = table["days_since_start"] = later * (
        60 - 25 * table["y"] + np.arange(240) % 9
    )
    table = table.drop([f"p{n}_post" for n in range(1, 30, 2)])
    table.loc[[f"p{n}_post" for n in range(31, 60, 2)], FEATURES] = np.nan
    results = train(table, model="xgboost", validation="cv", incremental="none")
    assert results.metrics.query("metric == 'auc'")["low"].item() < 0.5
    assert "missing for 30 of 120 patients" in said(results)
    assert "Whether a patient lacks a scan is related to y" in said(results)
    assert "The time between the scans is related to y" in said(results)


@pytest.mark.parametrize(
    "settings", [{"event": "dead", "model": "cox"}, {"task": "regression", "model": "linear"}]
)
def test_the_change_predicts_a_time_or_a_number(settings):
    table = scans(80)
    noise = np.random.default_rng(1).uniform(1, 2, 80)
    table["y"], table["dead"] = np.tile(noise, 2) * (30 - 22 * table["y"]), np.arange(160) % 5 > 0
    table = table if "event" in settings else table.drop(columns="dead")
    results = train(table, validation="cv", incremental="none", **settings)
    assert results.metrics.query("metric in ('c_index', 'r2')")["value"].item() > 0.35 + 0.3 * (
        "event" in settings
    )
    assert ("from the follow-up scan" in said(results)) == ("event" in settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(y=t["y"].mask(t.index == "p1_pre", 0)), "y differs between the scans"),
        (lambda t: t.assign(split=t["timepoint"].map({"pre": "train", "post": "test"})), "split d"),
        (
            lambda t: t.assign(q=t["y"] * (t["timepoint"] == "post")),
            "changes over time.*'q' equals",
        ),
        (lambda t: t.drop(columns="timepoint"), "has no timepoint column"),
        (lambda t: t.assign(patient_id=t.index), "needs two scans of a patient"),
        (lambda t: t.assign(**{"delta.f0": t["f1"] / 3}), "has the change in f0 already"),
    ],
)
def test_a_table_that_would_mislead_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        train(change(scans(40)))


def test_on_images_the_change_is_that_of_each_scans_features(tmp_path):
    """Spheres of any size shrink by a third in responders. One follow-up has an empty mask."""
    random, rows = np.random.default_rng(0), []
    distance = np.linalg.norm(np.indices((22, 22, 22)) - 10.4, axis=0)
    for n in range(21):
        for day, scale in (("2021-03-01", 1), ("2021-11-01", 1 - n % 2 / 3)):
            mask = distance < (5 + n // 2 % 5) * scale * ((n, day) != (20, "2021-11-01"))
            image = random.normal(-700, 40, mask.shape) + 700 * mask
            row = {"case_id": f"p{n}_{day}", "patient_id": n, "timepoint": day, "y": n % 2}
            for name, array in (("ct", image.astype(np.int16)), ("mask", mask.astype(np.uint8))):
                row[name] = tmp_path / f"{row['case_id']}_{name}.nii.gz"
                sitk.WriteImage(sitk.GetImageFromArray(array), row[name])
            rows.append(row)
    table, volume = pd.DataFrame(rows), "ct.nodule.original_shape_VoxelVolume"
    how = {"data": "lung_nodule", "segmenter": "manual", "deep": "none", "features__ith": None}
    small = {
        "validation__folds": 2,
        "reproducibility__cases": 5,
        "reproducibility__perturbations": 1,
    }
    results = train(table, "relative", validation="cv", **small, **how)
    auc = results.tables["reference_models"].set_index("model")["auc"]
    assert auc["change alone"] > 0.95 > auc["first scan alone"] and auc["mask volume alone"] < 0.6
    assert f"delta.{volume}" in set(results.tables["icc"].dropna()["feature"])
    cases = results.cases.set_index("case_id")
    assert (
        "its follow-up, case p20_2021-11-01, has no result"
        in cases.loc["p20_2021-03-01", "message"]
    )

    each = radnet.extract(table[:4], workers=1, **how)[volume]
    with pytest.warns(UserWarning, match="missing for 1 of 3 patients"):
        paired = radnet.extract(table[:5], features__delta="absolute", workers=1, **how)
    assert paired[f"delta.{volume}"][:2].tolist() == [0, each[3] - each[2]]
    assert paired[volume].notna().all() and np.isnan(paired[f"delta.{volume}"][2])
    assert results.features[f"delta.{volume}"][1] == pytest.approx(each[3] / each[2] - 1)
    assert results.model.predict(table[:4])["predicted_y"].tolist() == ["0", "1"]
