"""Each kind of part from outside the package, as docs/architecture.md adds it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.execution.cache import make_key
from radnet.features.extractors import Extractor
from tests.support import located, read

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"


@pytest.fixture
def radnet(tmp_path):
    """The command, in a process of its own beside the page's files."""
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write(text)

    def run(*words):
        paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        command = [sys.executable, "-m", "radnet", *words, "cache=cache", "workers=2"]
        environment = os.environ | {"PYTHONPATH": paths}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_parts_from_outside_are_trained_saved_and_loaded(radnet, shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 60)
    table.to_csv(tmp_path / "cohort.csv", index=False)
    (words,) = re.findall(
        r"^radnet (train --config-dir.*?)\n```", PAGE.read_text("utf-8"), re.S | re.M
    )
    lean = (
        "deep=none",
        "explain=none",
        "figures=false",
        "reproducibility=none",
        "search=grid",
        "validation.folds=2",
    )
    done = radnet(*words.replace("\\", "").split(), *lean)
    assert done.returncode < 2, done.stderr
    run = tmp_path / "runs" / "mine"
    assert set(read(run, "metrics")["model"]) == {"qda"} and len(read(run, "leaderboard")) == 3
    case = read(run, "features").iloc[0]
    scan = sitk.ReadImage(table.set_index("case_id").loc[case["case_id"], "ct"])
    inside = sitk.GetArrayFromImage(sitk.ReadImage(run / "masks" / f"{case['case_id']}.nii.gz")) > 0
    assert np.median(sitk.GetArrayFromImage(scan)[inside]) > -400
    assert 0 < case["ct.nodule.solid_share"] <= 1
    assert "from 2 features with qda" in (run / "model" / "README.md").read_text()

    new = (
        "predict",
        f"checkpoint={run}",
        "input=cohort.csv",
        "use_masks=false",
        "explain=none",
        "out=new",
    )
    refused = radnet(*new)
    assert refused.returncode == 2 and "--config-dir" in refused.stderr
    assert radnet(*new, "--config-dir", "my_conf").returncode < 2
    trained, predicted = (
        read(out, "predictions").set_index("case_id") for out in (run, tmp_path / "new")
    )
    held = trained.query("split == 'test'")["prob_malignancy_malignant"]
    np.testing.assert_allclose(predicted.loc[held.index, held.name], held)


def test_an_edited_extractor_does_not_get_the_old_ones_cache():
    def identity(value):
        names = {"Extractor": Extractor}
        exec(f"class A(Extractor):\n name = 'a'\n def measure_region(*_): return {value}", names)
        return make_key(names["A"]("ct", ("lesion",)).identity)

    assert identity(1) == identity(1) != identity(2)
