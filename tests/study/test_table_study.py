"""Training and prediction on a table of features, through the command line."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import radnet as package
from radnet.cli import main
from radnet.errors import InputError
from radnet.estimators.chain import Prediction, decode, true_subtypes
from radnet.files import folder_digests
from radnet.settings.compose import CONF, compose, parse_settings
from tests.support import ROOT, planted, radnet, read, train_table, write_table


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    table, outcome = planted(120, 8)
    columns = {"sex": ["f", "f", "m"] * 40, "site": np.repeat(["north", "south", "east"], 40)}
    return write_table(tmp_path_factory.mktemp("table") / "cohort.csv", table, outcome, **columns)


@pytest.fixture(scope="module")
def run(cohort):
    assert train_table(cohort, cohort.parent / "run", "model=auto", "data.clinical=[sex]") == 0
    return cohort.parent / "run"


def test_metrics_can_be_recomputed_from_the_predictions(run):
    predictions = read(run, "predictions")
    for row in read(run, "metrics").query("metric == 'auc'").itertuples():
        part = predictions[predictions["split"] == row.split]
        assert row.value == pytest.approx(
            roc_auc_score(part["true_outcome"] == "yes", part["prob_outcome_yes"])
        )
        assert row.low < row.value < row.high
    assert predictions["split"].value_counts().to_dict() == {"cv": 90, "test": 30}


def test_reordered_and_extra_columns_change_nothing_and_a_missing_one_is_refused(run, cohort):
    table, model = pd.read_csv(cohort), package.load_model(run / "model")
    expected = read(run, "predictions").query("split == 'test'")
    found = model.predict(table.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x"))
    np.testing.assert_allclose(
        found["prob_outcome_yes"][expected.index], expected["prob_outcome_yes"]
    )
    with pytest.raises(InputError, match="no column 'f3'"):
        model.predict(table.drop(columns="f3"))


def test_an_unseen_category_or_site_or_a_gap_is_marked_for_review(run, cohort):
    table = pd.read_csv(cohort)[:6]
    table.loc[0, "sex"], table.loc[1, "site"], table.loc[2, "f0"] = "x", "west", np.nan
    table.loc[3, ["sex", "site"]] = " F", "NORTH"
    table.loc[4, [*table.filter(regex=r"f\d"), "sex"]] = np.nan
    found = package.load_model(run).predict(table)
    assert found["status"].tolist() == ["review"] * 3 + ["ok", "failed", "ok"]
    assert found["prob_outcome_yes"].notna().tolist() == [True] * 4 + [False, True]


def test_text_in_one_new_patients_number_fails_that_patient_alone(run, cohort):
    table = pd.read_csv(cohort)[:3].astype({"f1": object})
    table.loc[1, "f1"] = "about 2"
    found = package.load_model(run).predict(table)
    assert found["status"].tolist() == ["ok", "failed", "ok"]
    assert "f1 is 'about 2'" in found["message"][1]


def test_missing_outcomes_are_left_out_and_counted(cohort, tmp_path):
    table = pd.read_csv(cohort)
    table.loc[:6, "outcome"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)
    assert train_table(tmp_path / "t.csv", tmp_path / "out") == 0
    assert len(read(tmp_path / "out", "predictions")) == 113
    assert "Left out: 7 cases" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("design", "rows"),
    [
        ("three_way", {"cv": 84, "test": 18, "validation": 18}),
        ("cv", {"cv": 120}),
        ("sites", {"cv": 120}),
        ("repeated", {"cv": 20 * 36}),
        ("none", {"train": 120}),
    ],
)
def test_each_design_predicts_its_parts(cohort, tmp_path, design, rows):
    compared = ["incremental=default"] * (design != "none")
    assert train_table(cohort, tmp_path, f"validation={design}", *compared) == 0
    predictions, metrics = read(tmp_path, "predictions"), read(tmp_path, "metrics")
    assert predictions["split"].value_counts().to_dict() == rows
    assert set(metrics["split"]) == set(rows) - {"train"}
    if design == "repeated":
        each = [
            roc_auc_score(p["true_outcome"], p["prob_outcome_yes"])
            for _, p in predictions.groupby("repeat")
        ]
        assert metrics.query("metric == 'auc'")["value"].item() == pytest.approx(np.mean(each))
    if design == "sites":
        audit = read(tmp_path, "audit_cases").merge(pd.read_csv(cohort), on="case_id")
        assert (audit.query("role == 'predicted'").groupby("fit")["site"].nunique() == 1).all()


def test_rounds_in_worker_processes_give_the_same_predictions(run, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("radnet.evaluation.validation._WORTH_WORKERS_SECONDS", 0)
    assert train_table(cohort, tmp_path, "model=auto", "data.clinical=[sex]", "workers=2") == 0
    pd.testing.assert_frame_equal(
        read(tmp_path, "predictions"), read(run, "predictions"), check_exact=True
    )


def test_a_search_over_a_network_gives_the_same_predictions_with_any_workers(cohort, tmp_path):
    given = ("model=dnn", "search=random", "search.trials=2", "model.seeds=2", "model.epochs=2")
    for count in (1, 2):
        small = ("inner_folds=2", "validation.folds=2", f"workers={count}", "device=cpu")
        assert train_table(cohort, tmp_path / str(count), *given, *small) == 0
    first, second = (read(tmp_path / count, "predictions") for count in "12")
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_baselines_that_share_their_folds_predict_as_they_do_alone(cohort, tmp_path):
    steps = ("select=anova", "select.anova.k=3", "threshold=youden", "validation.folds=2")
    assert train_table(cohort, tmp_path / "a", "model=svm", *steps) == 0
    assert train_table(cohort, tmp_path / "b", "baselines=[lda,svm]", *steps) == 0
    alone, shared = (read(tmp_path / name, "metrics").query("model == 'svm'") for name in "ab")
    np.testing.assert_array_equal(alone["value"], shared["value"])


def test_a_chain_on_the_real_table_gives_each_link_its_own_model_and_the_subtypes(
    shared_data, tmp_path
):
    path = shared_data / "tables" / "tcga_glioma.csv"
    links = [
        "links.grade.model=svm",
        "links.idh.select=anova",
        "links.codel.only=[clinical,VOLUME_*]",
    ]
    chain = ["target=[grade,idh,codel]", "data.clinical=[age]", *links, "validation.folds=3"]
    explain = [
        "explain=default",
        "explain.cases=2",
        "explain.stability_cases=1",
        "explain.refits=1",
    ]
    assert train_table(path, tmp_path / "run", *chain, *explain) == 0
    table, metrics = pd.read_csv(path, usecols=["idh"]), read(tmp_path / "run", "metrics")
    aucs = metrics.query("metric == 'auc'").groupby("target")
    assert aucs["cases"].sum()["idh"] == table["idh"].notna().sum() < 167
    assert aucs["value"].mean()[["grade", "idh", "subtype"]].min() > 0.75
    used = read(tmp_path / "run", "attributions").groupby("target")["feature"].agg(set)
    assert len(used["idh"]) == 52 and "prob_grade_GBM" in used["idh"]
    assert {n for n in used["codel"] if not n.startswith("VOLUME_")} == {
        "age",
        "prob_grade_GBM",
        "prob_idh_mutant",
    }
    expected = read(tmp_path / "run", "predictions").query("split == 'test'")
    found = package.load_model(tmp_path / "run").predict(path).loc[expected.index]
    assert found.filter(like="prob_subtype_").shape[1] == 5
    np.testing.assert_allclose(found.filter(like="prob_"), expected.filter(like="prob_"), atol=1e-9)


def test_a_link_is_handed_predictions_and_only_the_marked_ablation_hands_it_labels(
    tmp_path, capsys
):
    table, outcome = planted(120, 60, effect=0)
    second = np.where(outcome ^ (np.arange(120) % 15 == 0), "p", "q")
    path = write_table(tmp_path / "t.csv", table, outcome, second=second)
    aucs = {}
    for upstream in ("predicted", "labels"):
        chain = [
            "target=[outcome,second]",
            f"chain.upstream={upstream}",
            "validation=cv",
            "model=xgboost",
        ]
        assert train_table(path, tmp_path / upstream, *chain, "model.n_estimators=40") == 0
        aucs[upstream] = (
            read(tmp_path / upstream, "metrics").query("metric == 'auc'")["value"].iloc[1]
        )
        assert ("Ablation" in capsys.readouterr().err) == (upstream == "labels")
    assert aucs["predicted"] < 0.65 and aucs["labels"] > 0.85


def test_subtypes_on_a_case_worked_by_hand():
    subtypes = {"A": {"x": "0", "y": "0"}, "B": {"x": "1", "y": "0"}, "C": {"x": "1", "y": "1"}}
    given = {"x": [0.6, 0.4], "y": [0.2, 0.8]}
    found = decode(
        {
            k: Prediction(None, pd.DataFrame([p], columns=["0", "1"]), None)
            for k, p in given.items()
        },
        subtypes,
    )
    assert found.scores.iloc[0].tolist() == pytest.approx(np.array([0.12, 0.08, 0.32]) / 0.52)
    outcomes = pd.DataFrame({"x": ["0", "1", "1", "0"], "y": [np.nan, np.nan, "1", "1"]})
    assert true_subtypes(outcomes, subtypes).fillna("?").tolist() == ["A", "?", "C", "?"]


def test_results_are_replaced_only_when_asked_and_a_users_files_never(run, cohort, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    before = folder_digests(out)
    assert train_table(cohort, out) == 2
    assert train_table(cohort, out, "overwrite=true", "model=logistic", "model.C=-1") == 2
    assert radnet("predict", "overwrite=true", checkpoint=out, input=cohort, out=out) == 2
    assert folder_digests(out) == before
    assert train_table(cohort, out, "overwrite=true", "validation=cv") == 0
    assert not (out / "reports").exists()
    (tmp_path / "mine" / "masks").mkdir(parents=True)
    assert train_table(cohort, tmp_path / "mine", "overwrite=true") == 2


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("classifier/link0/member3/xgboost.json", lambda old: old[:-9], "xgboost.json has changed"),
        ("manifest.json", lambda old: old.replace(b'"format": ', b'"format": 9'), "has format 9"),
        ("manifest.json", lambda old: old[:20], "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(run, tmp_path, name, change, message):
    model = shutil.copytree(run / "model", tmp_path / "model")
    (model / name).write_bytes(change((model / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        package.load_model(model)


def test_a_library_that_reads_the_model_differently_is_caught(run, monkeypatch):
    monkeypatch.setattr("radnet.estimators.preprocessing.encoder.LINEAR_RANGE", 1.0)
    with pytest.raises(InputError, match="no longer gives the predictions"):
        package.load_model(run)


def test_the_model_card_says_when_a_classifier_keeps_rows(run):
    assert "svm keeps the scaled feature values" in (run / "model" / "README.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "model=xgbost"], "xgboost"),
        (["train", "modle=dnn"], "no setting 'modle'"),
        (["train", "seed=first"], "seed is 'first'"),
        (["train", "data=glioma"], "data.table=cohort.csv"),
        (["train", "data.table=cohort.csv"], "data is still demo"),
        (["train", "data=table", "data.table=absent.csv"], "absent.csv does not exist"),
        (["train", "device=cuda:99"], "device=auto"),
        (["predict"], "checkpoint="),
        (["predict", "checkpoint=.", "input=x.csv"], "not a radnet model"),
        (["tarin"], "not a command"),
    ],
)
def test_unusable_input_gets_a_message_and_status_2(
    arguments, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    said = capsys.readouterr().err
    assert message in said and "Traceback" not in said and "unexpected" not in said
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gives_its_install_command(cohort, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert train_table(cohort, tmp_path, "model=lightgbm") == 2
    assert 'pip install ".[boosters]"' in capsys.readouterr().err


def test_a_failed_job_does_not_lose_the_rest_of_a_sweep(cohort, tmp_path):
    assert train_table(cohort, tmp_path, "-m", "model=logistic", "model.C=-1,1") == 2
    assert not (tmp_path / "0").exists() and (tmp_path / "1" / "metrics.csv").exists()


def test_the_scripts_take_awkward_paths_and_a_table_needs_no_torch(cohort, tmp_path):
    table = shutil.copy(cohort, tmp_path / "cohorte é, n=120 (v2).csv")
    arguments = ["data=table", f"data.table={table}", "target=Outcome", "model=xgboost", "out=007"]
    train = [sys.executable, "-X", "importtime", ROOT / "train.py", *arguments, "figures=false"]
    done = subprocess.run(train, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rsplit("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "xgboost" in imported and not imported & {"torch", "monai"}
    predict = [sys.executable, ROOT / "predict.py", "checkpoint=007/model", f"input={table}"]
    subprocess.run([*predict, "out=a b", "explain=none"], cwd=tmp_path, check=True)
    assert len(read(tmp_path / "a b", "predictions")) == 120
    assert json.loads((tmp_path / "007" / "run.json").read_text())["settings"]["seed"] == 0


def test_every_option_of_every_group_composes():
    groups = {path.name: sorted(path.glob("*.yaml")) for path in CONF.iterdir() if path.is_dir()}
    # An experiment and its features suit only some data, and have their own tests.
    papers = {path.stem for path in groups.pop("experiment")}
    groups["features"] = [path for path in groups["features"] if path.stem not in papers]
    del groups["ablation"]
    for turn in range(max(map(len, groups.values()))):
        overrides = [f"{group}={files[turn % len(files)].stem}" for group, files in groups.items()]
        settings = parse_settings("train", compose("train", overrides))
        if protocol := settings.data.protocol():
            assert settings.features.resolved(protocol).radiomics
