"""The four papers' settings against the papers' own numbers, and each as a whole small study."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import radnet as package
from radnet.cli import main
from radnet.cohort.outcome import Classes
from radnet.estimators.prepared import PreparedRows
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.estimators.search import SearchGrid
from radnet.estimators.settings import InputLayout
from radnet.features.extractors import extractors
from radnet.settings.commands import Link
from radnet.settings.compose import CONF, compose, parse_settings
from radnet.study.plans import model_settings
from tests.support import planted, radnet, read, train_table, write_table

EXPERIMENTS = ("glioma_grade", "glioma_subtype", "lung_ith", "pneumonitis")
FILTERED = "features.filters=[Original,SquareRoot,LoG]"


@cache
def composed(experiment, *overrides):
    return parse_settings("train", compose("train", [f"experiment={experiment}", *overrides]))


def paper(experiment, *overrides):
    return composed(experiment, "budget=paper", *overrides)


def model_of(settings, target=None):
    return model_settings(
        settings, Classes("y", ("a", "b")), InputLayout(), settings.links.get(target, Link())
    )


def features(settings):
    protocol = settings.data.protocol()
    jobs = extractors(settings.features.resolved(protocol), protocol, None)
    return [feature for job in jobs for feature in job.features()]


def columns(settings):
    return [feature.name for feature in features(settings)]


def test_grade_has_the_papers_images_and_features():
    protocol = paper("glioma_grade").data.protocol()
    assert list(protocol.channels) == ["t1c"] and list(protocol.regions) == ["wt"]
    assert protocol.brain.n4 and protocol.normalise and protocol.spacing == 1
    images = {name.split(".")[2].split("_")[0] for name in columns(paper("glioma_grade"))}
    bands = {name for name in images if name.startswith("wavelet")}
    widths = {f"log-sigma-{mm}-0-mm-3D" for mm in range(1, 6)}
    assert len(bands) == 8 and images - bands == {"original", "square", "squareroot", *widths}


def test_grade_has_the_papers_selection_classifiers_and_validation():
    settings = paper("glioma_grade")
    found = model_of(settings)
    assert [(step.name, step.params) for step in found.select] == [
        ("correlation", {"limit": 0.9}),
        ("ttest", {"p": 0.05}),
        ("rfe", {"ranker": "xgboost", "step": 0.4, "folds": 10, "repeats": 10}),
    ]
    assert found.model.name == "xgboost" and len({"xgboost", *settings.baselines}) == 10
    assert (found.search.name, found.search.trials) == ("grid", None)
    assert (found.inner_folds, found.inner_repeats, found.threshold) == (10, 10, "youden")
    assert settings.validation.test_share == 0.3 and found.cnn is None


def test_subtype_has_the_papers_1146_features_and_two_flags():
    names = columns(paper("glioma_subtype"))
    assert [name for name in names if "present" in name] == ["t1c.et.present", "t1c.ed.present"]
    kinds = pd.Series([name.split("_")[1] for name in names[:-2]]).value_counts()
    assert (kinds.sum(), kinds["shape"], kinds["firstorder"]) == (1146, 42, 216)
    assert kinds["glcm"] == 23 * 4 * 3
    protocol = paper("glioma_subtype").data.protocol()
    assert protocol.region_labels("ncr") == (1,) and not protocol.brain.n4


def test_each_link_of_the_final_chain_sees_1146_features_of_its_own_filter():
    settings = paper("glioma_subtype", FILTERED)
    for target, name in {"grade": "original", "idh": "squareroot", "codel": "log"}.items():
        kept = set(kept_columns(features(settings), model_of(settings, target).groups))
        assert len(kept) == 1146 + 2
        assert {one.filter for one in features(settings) if one.name in kept} == {name, None}


def test_subtype_has_the_papers_chain_search_and_splits():
    settings = paper("glioma_subtype")
    for target, model in {"grade": "svm", "idh": "logistic", "codel": "logistic"}.items():
        found = model_of(settings, target)
        assert found.select[0].space == {"k": [20, 40, 60, 80, 100]}
        assert SearchGrid(found.select, found.model.members[model]).trials(found.search) == 50
        assert (found.search.name, found.inner_folds, found.threshold) == ("random", 5, "f1")
    how = settings.validation
    assert (how.name, how.repeats, how.test_share) == ("repeated", 51, 0.3)


def test_lung_has_the_papers_predictors_classifiers_and_validation():
    settings = paper("lung_ith")
    assert [name.split("_")[-1] for name in columns(settings)] == [
        "Maximum2DDiameterSlice",
        "Mean",
        "score",
    ]
    assert settings.features.ith["ct"].clusters == 5
    found = model_of(settings)
    assert found.model.method == "best" and len(found.model.members) == 12
    assert (found.search.name, found.search.trials, found.inner_folds) == ("grid", None, 5)
    assert (found.threshold, found.balance.name, found.select) == (0.5, "none", ())
    assert settings.validation.test_share == 0.3


def test_pneumonitis_has_the_papers_split_and_starts_from_its_booster_settings():
    settings = paper("pneumonitis")
    how, found = settings.validation, model_of(settings)
    assert (how.test_share, how.validation_share, how.folds) == (0.15, 0.15, 5)
    assert found.search.name == "bayesian" and settings.segmenter.name == "lungs"
    assert tuple(found.model.members) == settings.baselines and len(settings.baselines) == 6
    listed = {
        "xgboost": "max_depth=5 learning_rate=0.1 n_estimators=100 subsample=0.8 "
        "min_child_weight=1 gamma=0",
        "lightgbm": "max_depth=8 learning_rate=0.05 n_estimators=200 subsample=0.7 "
        "min_child_samples=20 colsample_bytree=0.8",
        "catboost": "depth=6 learning_rate=0.1 iterations=150 subsample=0.9 l2_leaf_reg=3",
    }
    for name, text in listed.items():
        grid = SearchGrid((), found.model.members[name])
        first = grid.candidate(grid.start).describe().replace("model.", "")
        assert set(text.split()) <= set(first.split())


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_budget_changes_how_much_is_spent_and_no_step(experiment):
    quick, usual = (composed(experiment, f"budget={name}") for name in ("quick", "default"))
    full = paper(experiment)
    for part in ("data", "features", "model", "baselines", "links", "threshold", "incremental"):
        text = [re.sub(r"'epochs': \d+", "", repr(getattr(s, part))) for s in (quick, usual, full)]
        assert len(set(text)) == 1, part
    assert list(quick.select) == list(full.select) and quick.search.name == full.search.name
    assert quick.search.trials < usual.search.trials < (full.search.trials or np.inf)
    assert (quick.estimate, usual.estimate, full.estimate) == (False, False, True)


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_command_line_wins_over_an_experiment(experiment):
    groups = ("model=knn", "select=lasso", "validation=none", "explain=none", "incremental=none")
    values = ("inner_folds=3", "search.trials=7", "target=y", "groups.without=[t2]")
    settings = paper(experiment, *groups, *values, "data=table", "segmenter=manual")
    found = model_of(settings, "grade")
    assert found.model.name == "knn" and [step.name for step in found.select] == ["lasso"]
    assert (found.inner_folds, found.search.trials, found.groups.without) == (3, 7, ("t2",))
    assert settings.validation.folds is None and settings.targets == ("y",)
    assert settings.data.protocol() is None and settings.segmenter.name == "manual"


@pytest.mark.parametrize("path", sorted((CONF / "ablation").iterdir()), ids=lambda path: path.stem)
def test_an_ablation_changes_the_settings(path):
    ((key, text),) = yaml.safe_load(path.read_text())["hydra"]["sweeper"]["params"].items()
    values = re.findall(r"\[.*?\]|\w+", text)
    assert not (CONF / key).is_dir() or all((CONF / key / f"{v}.yaml").is_file() for v in values)
    first, last = (
        composed("glioma_subtype", f"{key}={v}", "out=x") for v in (values[0], values[-1])
    )
    assert first != last and columns(last) and model_of(last)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Synthetic balls in noise, brighter in the second class, with every experiment's columns."""
    folder, random, rows = tmp_path_factory.mktemp("balls"), np.random.default_rng(0), []
    radius = np.linalg.norm(np.indices((20, 20, 20)) - 9.5, axis=0)
    for number in range(32):
        ill, size = number % 2, random.uniform(5, 7)
        labels = np.select([radius < 2.5, radius < 4, radius < size], [1, 4, 2])
        images = {"mask": labels.astype(np.uint8), "ball": (labels > 0).astype(np.uint8)}
        for name in ("t1", "t1c", "t2", "flair", "ct", "pet"):
            values = random.normal(5, 1, radius.shape) + (labels > 0) * (
                1 + 3 * ill * (name != "ct")
            )
            images[name] = (values * 20 - 200 if name == "ct" else values.clip(0.1)).astype("f4")
        for name, values in images.items():
            sitk.WriteImage(sitk.GetImageFromArray(values), folder / f"{number}_{name}.nii")
        rows.append(
            {name: f"{number}_{name}.nii" for name in images}
            | {
                "case_id": f"c{number}",
                "age": random.integers(30, 80),
                "grade": ["LGG", "GBM"][ill],
            }
            | {"idh": ["mutant", "wildtype"][ill or number % 3 == 0], "codel": int(number == 2)}
        )
    table = pd.DataFrame(rows)
    table.to_csv(folder / "tissues.csv", index=False)
    # Two time points of each patient.
    patients = table.index // 4 * 2 + table.index % 2
    table.assign(mask=table["ball"], patient_id=patients).to_csv(folder / "ball.csv", index=False)
    return folder


def run(experiment, table, out, *overrides):
    given = [f"experiment={experiment}", "budget=quick", "segmenter=manual", "target=grade"]
    forests = {"glioma_grade": ("forest", "extra_trees"), "lung_ith": ("forest",)}
    small = [f"models.{name}.n_estimators=10" for name in forests.get(experiment, ())]
    given = [t for t in given if not any(o.split("=")[0] == t.split("=")[0] for o in overrides)]
    return radnet("train", *given, *small, *overrides, **{"data.table": table, "out": out})


def aucs(out, table="metrics"):
    rows = read(out, table).query("metric == 'auc' and split == 'cv'")
    return rows.set_index(["target", "model"])["value"]


def test_grade_runs_and_compares_ten_classifiers(cohort, tmp_path):
    given = ("data.brain=null", "explain=primary")
    assert run("glioma_grade", cohort / "tissues.csv", tmp_path, *given) == 0
    assert list(read(tmp_path, "features"))[1:] == columns(paper("glioma_grade"))
    assert len(aucs(tmp_path)) == 10 and aucs(tmp_path).median() > 0.8
    assert read(tmp_path, "comparisons")["against"].nunique() == 9
    assert set(read(tmp_path, "attributions")["model"]) == {"xgboost"}
    assert "GBM is positive" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_subtype_runs_without_its_rare_link_and_its_model_predicts(cohort, tmp_path, capsys):
    given = ("data.brain=null", "target=[grade,idh?,codel?]", FILTERED)
    assert run("glioma_subtype", cohort / "tissues.csv", tmp_path, *given) == 0
    assert "The target codel was left out: it needs 5 patients" in capsys.readouterr().err
    assert set(read(tmp_path, "features")) == {
        "case_id",
        # The formula of the linear link takes these too.
        *("age", "prob_grade_GBM"),
        *columns(paper("glioma_subtype", FILTERED)),
    }
    assert aucs(tmp_path)["grade", "svm+logistic"] > 0.8
    model = package.load_model(tmp_path)
    assert list(model.predict(cohort / "tissues.csv")["predicted_grade"][:4]) == ["LGG", "GBM"] * 2
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "For idh there were 1150 candidate predictors, among them age and prob_grade_GBM" in page
    assert "only squareroot was used" in page


def test_lung_runs_and_refits_its_model_with_and_without_the_score(cohort, tmp_path, capsys):
    given = ("incremental=ith", "search.trials=1", "models.catboost.iterations=10")
    assert run("lung_ith", cohort / "ball.csv", tmp_path, *given) == 0
    assert "clinical columns that the table lacks: sex, margin" in capsys.readouterr().err
    assert read(tmp_path, "leaderboard")["member"].nunique() == 12
    rows = read(tmp_path, "incremental").query("model == 'all features' and split == 'test'")
    held_out = read(tmp_path, "metrics").query("metric == 'auc' and split == 'test'")
    assert set(rows["auc"]) == set(held_out["value"])
    assert list(rows["against"]) == ["ITH alone", "the model without ITH"]
    assert rows["delong_p"].notna().all()


def test_pneumonitis_runs_for_each_modality_and_across_time(cohort, tmp_path):
    given = ("incremental=channels", "explain=overlay", "explain.cases=null", "data.spacing=1")
    small = (
        "features.filters=[Original]",
        "deep.crop_voxels=16",
        "deep.crop_mm=20",
        "deep.epochs=1",
    )
    fewer = ("models.dnn.seeds=2", "models.catboost.iterations=10", "explain.stability_cases=1")
    members = (
        "baselines=[dnn]",
        "explain.baselines=false",
        "search.trials=1",
        "inner_folds=3",
        "model.members=[lightgbm,catboost,logistic,dnn]",
    )
    assert run("pneumonitis", cohort / "ball.csv", tmp_path, *given, *small, *fewer, *members) == 0
    assert set(read(tmp_path, "metrics")["split"]) == {"cv", "validation", "test"}
    # Only PET differs between the classes, so the CT's model must not have seen it.
    alone = aucs(tmp_path, "part_metrics")["grade"]
    assert alone["ct alone"] < 0.8 < alone["pet alone"]
    pairs = read(tmp_path, "incremental").query("split == 'cv'")[["model", "against"]]
    assert pairs.to_numpy().tolist() == [
        ["ensemble", "ct alone"],
        ["ensemble", "pet alone"],
        ["ct alone", "pet alone"],
    ]
    assert list(tmp_path.glob("maps/*/grade.pet.lime.nii.gz"))
    pages = [path.read_text(encoding="utf-8") for path in (tmp_path / "reports").iterdir()]
    assert any("This patient's cases" in page and "(SHAP, LIME)" in page for page in pages)


def test_an_ablation_is_a_sweep_in_one_word(tmp_path, capsys):
    table, outcome = planted(60, 4)
    path = write_table(tmp_path / "t.csv", table, outcome, second=np.arange(60) % 3 == 0)
    assert train_table(path, tmp_path / "out", "target=[outcome,second]", "ablation=chain") == 0
    pages = [(tmp_path / "out" / job / "report.html").read_text(encoding="utf-8") for job in "012"]
    assert ["prob_outcome_yes" in page for page in pages] == [False, True, True]
    assert ["Ablation:" in page for page in pages] == [False, False, True]
    capsys.readouterr()
    assert main(["summarize", f"sweep={tmp_path / 'out'}"]) == 0
    printed = " ".join("".join(capsys.readouterr()).split())
    assert printed.count("best of 2, with") == 2 and "with chain.upstream=labels" not in printed


def test_a_target_that_is_left_out_does_not_become_a_feature(tmp_path):
    table, outcome = planted(60, 4)
    path = write_table(tmp_path / "t.csv", table, outcome, rare=(np.arange(60) < 4).astype(int))
    assert train_table(path, tmp_path / "out", "target=[outcome,rare?,absent?]") == 0
    assert list(read(tmp_path / "out", "features")) == ["case_id", "f0", "f1", "f2", "f3"]


@pytest.mark.parametrize(
    "overrides",
    [
        ("search=random", "search.trials=3", "inner_repeats=2", "baselines=[svm]"),
        ("model=ensemble", "model.members=[lda,tree]", "baselines=[tree]"),
        ("target=[outcome,second]", "baselines=[tree]"),
    ],
)
def test_the_estimate_comes_first_and_counts_the_fits(overrides, tmp_path, capsys, monkeypatch):
    table, outcome = planted(60, 4)
    path = write_table(tmp_path / "t.csv", table, outcome, second=np.arange(60) % 3 == 0)
    fit, said = PreparedRows.fit, []

    def counted(rows, candidate):
        said.append(capsys.readouterr().err)
        return fit(rows, candidate)

    monkeypatch.setattr(PreparedRows, "fit", counted)
    assert train_table(path, tmp_path / "out", "budget=paper", "inner_folds=3", *overrides) == 0
    first = next(number for number, text in enumerate(said) if text)
    assert f"Estimate: {len(said) - first} fits of classifiers in 6 folds" in said[first]
