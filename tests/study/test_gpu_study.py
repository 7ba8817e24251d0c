"""A whole study on the pretend GPU, which fails on any mixing of devices."""

import numpy as np
import pandas as pd
import pytest

from radnet.evaluation import validation
from tests.pretend_gpu import pretend_gpu
from tests.support import located, planted, radnet, read, train_table, write_table

TINY = [
    *("data.demo.patients=16", "budget=quick", "validation=none", "inner_folds=2"),
    *("segmenter.steps=30", "segmenter.patch=16", "segmenter.filters=[4,8,16]"),
    *("segmenter.network=segresnet", "segmenter.batch_size=4", "segmenter.learning_rate=0.03"),
    *("segmenter.spacing=5", "features.ith=null", "features.regions=[wt]"),
    *("model=dnn", "model.epochs=1", "model.seeds=2", "deep.network=small"),
    *("explain=default", "explain.cases=1", "explain.stability_cases=1", "explain.refits=1"),
]


def test_a_study_trains_predicts_and_explains_on_a_gpu_and_predicts_on_a_cpu(tmp_path, capsys):
    with pretend_gpu() as gpu:
        assert radnet("train", *TINY, cache=tmp_path / "cache", out=tmp_path / "run") == 0
        assert len(gpu.steps) > 2 * 30
        printed = capsys.readouterr().err
        assert printed.count("Device: cuda:0 (Pretend GPU, 24 GB)") == 1
        assert "plan: segmenter.network=segresnet segmenter.spacing=5.0" in printed
        (table,) = (tmp_path / "cache").glob("demo/*/*/cohort.csv")
        cases = located(table, 2)[["case_id", "t1c", "flair", "age", "sex"]]
        cases.to_csv(tmp_path / "new.csv", index=False)
        given = {"checkpoint": tmp_path / "run" / "model", "input": tmp_path / "new.csv"}
        trained = gpu.operations
        assert radnet("predict", cache="none", out=tmp_path / "gpu", **given) == 0
        assert (predicted := gpu.operations) > trained
        assert radnet("predict", "device=cpu", cache="none", out=tmp_path / "cpu", **given) == 0
        assert gpu.operations == predicted
    for run in ("run", "gpu"):
        assert np.isfinite(read(tmp_path / run, "attributions")["value"]).all()
    on_gpu, on_cpu = (read(tmp_path / name, "predictions") for name in ("gpu", "cpu"))
    np.testing.assert_allclose(on_gpu["prob_grade_high"], on_cpu["prob_grade_high"], atol=0.05)


def test_device_cpu_never_starts_cuda(tmp_path, capsys):
    with pretend_gpu() as gpu:
        assert radnet("train", *TINY, "device=cpu", out=tmp_path / "run") == 0
    assert not gpu.started and "Device: CPU\n" in capsys.readouterr().err


def test_folds_that_need_no_gpu_keep_their_workers_and_their_results(tmp_path, monkeypatch):
    table, each_fold, given = (
        write_table(tmp_path / "t.csv", *planted(40)),
        validation._each_fold,
        [],
    )

    def in_this_process(plans, *rest):
        given.append(([plan.name for plan in plans], rest[-1]))
        return each_fold(plans, *rest[:-1], 1)

    monkeypatch.setattr(validation, "_each_fold", in_this_process)
    models = ["baselines=[dnn,lda]", "models.dnn.epochs=1", "models.dnn.seeds=2", "workers=8"]
    small = [*models, "validation.folds=2", "inner_folds=2"]
    with pretend_gpu(gigabytes=12) as gpu:
        assert train_table(table, tmp_path / "gpu", *small) == 0
    assert given == [(["logistic", "dnn", "lda"], 8)] and not gpu.operations
    assert train_table(table, tmp_path / "cpu", *small, "device=cpu") == 0
    on_gpu, on_cpu = (read(tmp_path / name, "metrics") for name in ("gpu", "cpu"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu)


def test_a_pretrained_encoder_obeys_the_device(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetModel(config).save_pretrained(tmp_path / "encoder")
    given = ["data.demo.patients=8", "segmenter=manual", "deep=pretrained", "deep.pixels=32"]
    given += ["features.ith=null", "features.regions=[wt]", f"deep.encoder={tmp_path / 'encoder'}"]
    for device in ("cpu", "cuda:1"):
        with pretend_gpu(count=2) as gpu:
            out = tmp_path / device[:4]
            assert radnet("extract", *given, device=device, cache="none", out=out) == 0
        assert gpu.used == ({1} if device != "cpu" else set())
    pd.testing.assert_frame_equal(*(read(tmp_path / name, "features") for name in ("cpu", "cuda")))
