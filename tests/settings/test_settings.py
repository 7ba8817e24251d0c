"""Every setting of every command changes what is run, or is refused.

What is run is what the command's own code makes of its settings: the protocol, the split, the
segmenter's key, each model's one and so on. A setting that reaches none must be refused.
"""

import copy
from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra.types import RunMode
from omegaconf import OmegaConf, open_dict

from radnet.cli import COMMANDS, main
from radnet.cohort.reading.sheet import sheet_from_frame
from radnet.errors import InputError
from radnet.estimators.search import SearchGrid
from radnet.model import Model
from radnet.model.prediction import open_model
from radnet.model.segmenters import segmenter_source
from radnet.segmentation.settings import Trainable
from radnet.settings.commands import unless_off
from radnet.settings.compose import config_loader, parse_settings, resolve
from radnet.settings.overrides import as_hydra_arguments
from radnet.settings.unused import refuse_unused
from radnet.study import extraction
from radnet.study.design import read_design
from radnet.study.plans import model_plans
from tests.support import FORMAT_1, SMALL_DEMO, planted, radnet, read, train_table, write_table

IMAGES, TABLE = FORMAT_1 / "images" / "model", FORMAT_1 / "table" / "model"
COHORT = planted(60, 3)[0].assign(
    case_id=range(60),
    visit=[f"v{n}" for n in range(60)],
    pair=[chr(0x3B1 + n // 20) + chr(0x3B1 + n // 2 % 10) for n in range(60)],
    outcome=np.arange(60) % 2,
    second=np.arange(60) // 6 % 3,
    site=np.arange(60) // 20,
    **dict.fromkeys(("ct", "t1c", "flair", "mask"), "x.nii"),
)
# Values for the settings whose default does not show their kind.
OTHER = {
    **{key: ["f0"] for key in ("data.clinical", "data.features", "data.ignore", "subgroups")},
    **{key: ["f0"] for key in ("groups.only", "groups.without", "covariates", "categorical")},
    **{key: ["f0"] for key in ("data.reference_predictors", "incremental.columns", "missing")},
    **dict.fromkeys(("target", "data.target"), "second"),
    **dict.fromkeys(("positive", "data.positive"), "0"),
    **{"data.id": "visit", "data.patient": "pair", "data.choose.mask": "GTV"},
    **{"baselines": ["lda"], "calibration": "sigmoid", "threshold": 0.3, "seed": 3},
    **{"device": "cuda", "workers": 3, "cache": "elsewhere", "chain.upstream": "labels"},
    **{"features.engine": "pyradiomics", "features.filters": ["LoG"], "features.flags": ["tc"]},
    **{"features.regions": ["wt"], "features.absent_size": 1.0, "data.segmenter": "manual"},
    **{"segmenter.orientation": "RAS", "segmenter.channels": ["ct"], "segmenter.outputs": ["a"]},
    **{"segmenter.path": "absent", "checkpoint": str(IMAGES), "data.reference": "flair"},
    **dict.fromkeys(("features.ring_within", "data.ring_within"), "lung"),
    "features.ring_margins": [1, 1, 0],
    **{"lesions": "all", "segmenter.start": "glioma"},
    **{"features.rings": [3], "features.habitats": 3, "features.delta": "absolute"},
    **{"features.maps": ["original_glcm_JointEntropy"], "features.timepoints": ["pre", "post"]},
    **{"explain.maps": ["lime"], "incremental.parts": ["ith"], "only": {"a": "b"}},
}


def leaves(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def another(key, value):
    if key in OTHER and OTHER[key] != value:
        return OTHER[key]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 8
    if isinstance(value, float):
        return value / 2 or 0.25
    return [*value, *value[-1:]] if isinstance(value, list) and value else "other"


def segmenter(source):
    return getattr(source, "key", source)


def training(settings):
    design = read_design(
        sheet_from_frame(COHORT, settings.data.id, settings.data.patient), settings
    )
    protocol = design.protocol
    run = [design.outcomes, design.subtypes, design.predictors, design.warnings, protocol]
    run += [
        table.to_csv()
        for table in (design.subgroups, design.reference_predictors, design.split.parts)
    ]
    run += [[list(one.predicted) for one in design.split.folds], settings.data.table]
    for plan in model_plans(design, settings):
        for one in plan.models.values():
            # As the classifier is fitted: with a search, the space stands in for the given values.
            for model in one.model.members.values():
                grid = SearchGrid(one.select, model)
                steps = [step.with_params({}) for step in grid.steps]
                if one.search.name != "none":
                    steps = [grid.candidate((0,) * len(grid.sizes)), grid.sizes]
                    steps += [step.space for step in grid.steps]
                run.append(steps)
            run += [plan.name, one.model.method, replace(one, model=None, select=None)]
        run.append(len(plan.models) > 1 and plan.upstream)
    if protocol:
        source = segmenter_source(settings.segmenter, protocol, settings.typed)
        run += [segmenter(source), settings.features.resolved(protocol), settings.reproducibility]
        run.append(settings.save_images)
    return [*run, settings.incremental, settings.explain, settings.figures, settings.estimate]


def what_runs(command, values):
    settings = parse_settings(command, values)
    refuse_unused(command, [values])
    run = [settings.out, settings.overwrite, getattr(settings, "input", None)]
    if command in ("summarize", "genomics"):
        return asdict(settings) | dict.fromkeys(("typed", "record", "device", "workers", "cache"))
    run += [settings.workers, settings.cache, command != "check" and settings.device]
    data = settings.data
    if command in ("predict", "evaluate"):
        bundle = open_model(settings, None)
        if explain := unless_off(settings.explain):
            explain = replace(explain, cases=0, baselines=0, stability_cases=0, refits=0)
        if command == "evaluate":
            run += [settings.target, settings.subgroups, settings.figures, data.ignore]
        run += [
            explain,
            settings.seed,
            settings.coverage,
            settings.checkpoint,
            data.id,
            data.patient,
        ]
        images = bundle.inputs.protocol
        run.append(images and settings.save_images)
        return [*run, images and (images, settings.use_masks, settings.dicom_seg, settings.lesions)]
    if command in ("train", "check"):
        return [*run, data.demo, settings.note, *training(settings)]
    how = extraction.extraction(settings)
    run += [how.protocol, segmenter(how.source), settings.dicom_seg, data.id, data.patient]
    run += [
        settings.lesions,
        settings.save_images,
        settings.figures,
        settings.input or data.table,
        isinstance(how.source, Trainable) and data.ignore,
    ]
    if command == "extract":
        run += [how.features, how.encoder, extraction._maps(settings, how)]
    return run


OWN = ("target=outcome", "data.demo=null", "data.table=t.csv", "data.clinical=[]")
NEW = ("input=t.csv",)
SCENARIOS = {
    "a table": ("train", "data=table", "data.table=t.csv", "target=outcome", "model=xgboost"),
    "a search": ("train", "data=table", "target=outcome", "search=grid", "select=anova"),
    "a network on images": ("train", *OWN, "model=dnn"),
    "a saved segmenter": ("check", *OWN, f"segmenter.path={IMAGES}", "model=logistic"),
    "a parameter file": ("extract", "data=lung_nodule", *NEW, "features.params={params}"),
    "rings": ("extract", "data=ct_lesion", *NEW, "features.rings=[5]"),
    "extract by a model": ("extract", f"checkpoint={IMAGES}", *NEW),
    "segment": ("segment", "data=pet_ct", *NEW),
    "predict on images": ("predict", f"checkpoint={IMAGES}", *NEW),
    "predict on a table": ("predict", f"checkpoint={TABLE}", *NEW),
    "evaluate": ("evaluate", f"checkpoint={IMAGES}", *NEW),
    "summarize": ("summarize", "sweep=runs"),
    "genomics": ("genomics", "expression=a.tsv", "table=b.csv", "gene_sets=c.gmt"),
}


def test_the_walk_covers_every_command():
    assert {command for command, *_ in SCENARIOS.values()} == set(COMMANDS)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_setting_changes_the_run_or_is_refused(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "load", staticmethod(cache(Model.load)))
    (params := tmp_path / "Params.yaml").write_text(yaml.safe_dump({"setting": {"binWidth": 5}}))
    command, *words = (word.replace("{params}", str(params)) for word in SCENARIOS[scenario])
    words = as_hydra_arguments([*words, "out=here"])
    config = config_loader(command).load_configuration(command, words, RunMode.RUN)
    with open_dict(config):
        del config["hydra"]
    before = what_runs(command, resolve(copy.deepcopy(config), words))
    assert before == what_runs(command, resolve(copy.deepcopy(config), words))
    settings = dict(leaves(OmegaConf.to_container(config, resolve=True)))
    # The catalogue of classifiers follows one rule, so a few of them stand for the rest.
    keys = [
        k for k in settings if not k.startswith("models.") or k.split(".")[1] in ("xgboost", "lda")
    ]
    keys = [key for key in keys if " " not in key and key != "_classes_"]
    ignored, obeyed = [], 0
    for key in [*keys, *(["data.choose.mask"] * ("data.choose" in keys))]:
        value, changed = another(key, settings.get(key)), copy.deepcopy(config)
        OmegaConf.update(changed, key, value, merge=False, force_add=True)
        typed = [*words, f"{key}={yaml.safe_dump(value, default_flow_style=True).splitlines()[0]}"]
        try:
            after = what_runs(command, resolve(changed, as_hydra_arguments(typed)))
        except InputError:
            continue
        obeyed += after != before
        # Turning off what is not done anyway is obeyed.
        if after == before and value is not False:
            ignored.append(key)
    assert not ignored and obeyed >= 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"extract checkpoint={IMAGES} input=t.csv features=filtered", "features=filtered would"),
        (f"extract checkpoint={IMAGES} input=t.csv data=glioma", "data=glioma would"),
        (f"segment checkpoint={IMAGES} input=t.csv segmenter=nnunet", "segmenter=nnunet would"),
        ("extract data=lung_nodule input=t.csv model=xgboost", "extract fits no classifier"),
        ("extract data=glioma input=t.csv features=all features.params=p.yaml", "alone decides"),
        ("train data=table segmenter=manual", "there are no images"),
        ("train model=xgboost models.xgboost.max_depth=2", "Use model.max_depth"),
        ("train -m model=lda,knn models.xgboost.max_depth=2", "no baseline, member or link"),
        ("train segmenter.path=run/modle", "segmenter.path=run/modle is no folder. Check the path"),
        ("train segmenter.path=modle", "segmenter.path=modle is no folder. Check the path"),
        ("train deep=pretrained deep.encoder=./dino", "is no folder. Check the path"),
    ],
)
def test_a_setting_without_effect_is_refused_before_any_work(
    words, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    small = ["data.demo.patients=24"] * (words.startswith("train") and "table" not in words)
    assert main([*words.split(), *small]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "t.csv", *planted(60, 8))


def test_a_search_keeps_a_given_value(table, tmp_path):
    given = "search=grid", "select=anova", "select.anova.k=3", "inner_folds=2", "validation=none"
    assert train_table(table, tmp_path / "out", *given) == 0
    tried = read(tmp_path / "out", "leaderboard")["settings"]
    assert tried.nunique() == 9 and tried.str.contains("select.anova.k=3 ").all()


def test_a_baseline_of_the_primary_models_kind_is_fitted(table, tmp_path):
    assert train_table(table, tmp_path / "out", "model.C=0.0001", "baselines=[logistic]") == 0
    assert set(read(tmp_path / "out", "metrics")["model"]) == {"logistic", "logistic (baseline)"}


def test_a_sweep_takes_a_setting_that_one_job_obeys(table, tmp_path):
    given = "-m", "model=logistic", "search=none,grid", "model.space.C=[1,2]", "validation=none"
    assert train_table(table, tmp_path / "out", *given) == 0


def test_a_share_to_hold_out_is_refused_beside_a_split_column(tmp_path, capsys):
    path = write_table(tmp_path / "t.csv", *planted(60, 3), split=["train"] * 50 + ["test"] * 10)
    assert train_table(path, tmp_path / "out", "validation.test_share=0.5") == 2
    assert "split column" in capsys.readouterr().err


def test_a_saved_segmenter_obeys_a_given_threshold_and_limit(tmp_path):
    def segment(name, *overrides):
        paths = {"input": IMAGES.parent / "cohort.csv", "out": tmp_path / name}
        assert radnet("segment", *overrides, **paths) == 0
        return read(tmp_path / name, "cases")

    own = "data.demo=null", f"segmenter.path={IMAGES}"
    usual = segment("a", *own)
    wider = segment("b", *own, "segmenter.threshold=0.02", "segmenter.review_above=0")
    assert usual["dice_wt"].min() > 0.99 > wider["dice_wt"].max()
    assert wider["message"].str.contains("unsure").all()
    same = segment("c", f"checkpoint={IMAGES}", "segmenter.threshold=0.02")
    pd.testing.assert_series_equal(same["dice_wt"], wider["dice_wt"])


def test_check_needs_no_outcome_that_the_user_did_not_name(shared_data, tmp_path):
    given = "data=lung_nodule", f"input={shared_data / 'awkward/ct_padding_value/cohort.csv'}"
    assert radnet("check", *given, out=tmp_path / "a") == 0
    assert radnet("check", *given, "target=malignancy", out=tmp_path / "b") == 2


def test_a_pretrained_encoder_sees_z_scores_whatever_the_features_do(demo_table, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetModel(config).save_pretrained(tmp_path / "encoder")
    given = [*SMALL_DEMO[:1], "segmenter=manual", "features.ith=null", "deep=pretrained"]
    found = []
    for normalise in ("true", "false"):
        own = f"deep.encoder={tmp_path / 'encoder'}", f"data.normalise={normalise}"
        assert radnet("extract", *given, *own, out=tmp_path / normalise) == 0
        found.append(read(tmp_path / normalise, "features"))
    pd.testing.assert_frame_equal(*(one.filter(like="deep_") for one in found))
    assert not found[0].equals(found[1])
