"""A whole study on the pretend GPU, which fails on any mixing of devices."""

import numpy as np

from tests.pretend_gpu import pretend_gpu
from tests.support import located, radnet, read

TINY = [
    *("data.demo.patients=16", "budget=quick", "validation=none", "inner_folds=2"),
    *("segmenter.steps=30", "segmenter.patch=16", "segmenter.filters=[8,8,8]"),
    *("model=dnn", "model.epochs=1", "model.seeds=2"),
    *("explain=default", "explain.cases=1", "explain.stability_cases=1", "explain.refits=1"),
]


def test_a_study_trains_predicts_and_explains_on_a_gpu_and_predicts_on_a_cpu(tmp_path):
    with pretend_gpu() as gpu:
        assert radnet("train", *TINY, cache=tmp_path / "cache", out=tmp_path / "run") == 0
        assert len(gpu.steps) > 2 * 30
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
