"""Finding the GPUs, saying why one cannot be used, and sharing them among processes."""

import os
import sys

import pytest
import torch

from radnet.errors import InputError
from radnet.execution import devices
from radnet.execution.devices import Card, describe, find_cards, own_card
from radnet.execution.runner import open_runner
from tests.pretend_gpu import pretend_gpu


@pytest.fixture
def listed_card(tmp_path, monkeypatch):
    """A driver that lists one card, and a CUDA 13 build of torch that finds none."""
    if sys.platform == "win32":
        pytest.skip("the stand-in for nvidia-smi is a shell script")
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 535.104.05'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def test_a_card_that_torch_cannot_use_is_named_with_the_cause_and_remedy(listed_card, monkeypatch):
    assert "CUDA 13.0 does not start with driver 535.104.05" in describe("auto")
    assert describe("cpu") == "Device: CPU"
    with pytest.raises(InputError, match="To use the Tesla V100, update the driver"):
        find_cards("cuda")
    with pretend_gpu(capability=(7, 0)):
        assert "compute_90, and not for the Tesla V100" in describe("auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES= hides" in describe("auto")
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in describe("auto")


def test_an_old_driver_is_noticed_after_lightning_has_weakened_the_check(listed_card, monkeypatch):
    monkeypatch.setenv(name := "PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: name in os.environ)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert "does not start with driver" in describe("auto") and name in os.environ


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 0)])
def test_the_device_setting_chooses_among_the_cards(capability):
    with pretend_gpu(count=2, capability=capability):
        assert describe("auto").count("(Pretend GPU, 24 GB)") == 2
        assert own_card("cuda:1").index == 1 and own_card("cpu") is None
        with pytest.raises(InputError, match="only cuda:0, cuda:1"):
            find_cards("cuda:2")


def test_each_process_takes_the_card_with_the_fewest(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(devices, "_claims", claims := [])
    cards = tuple(Card(index, "card", 24, f"{tmp_path.name}{index}") for index in range(3))
    taken = [devices._claim(cards, process).index for process in (1, 2, 2, 3, 4, 5)]
    assert taken == [0, 1, 1, 2, 0, 1]
    # As when the third process ends.
    claims[2].release()
    assert devices._claim(cards, 6).index == 2


@pytest.mark.parametrize(
    ("count", "gigabytes", "cases", "expected"),
    [(1, 80, 500, 4), (2, 12, 500, 4), (4, 80, 900, 8), (1, 4, 500, 1), (1, 80, 100, 1)],
)
def test_a_stage_on_a_gpu_gets_the_workers_that_fit(
    count, gigabytes, cases, expected, monkeypatch, capsys
):
    used = []
    with pretend_gpu(count, gigabytes), open_runner("none", 8, "auto") as runner:
        monkeypatch.setattr(runner, "_outcomes", lambda *given: used.append(given[-1]) or [])
        for parallel in (False, False, True):
            runner.each("A stage", max, dict.fromkeys(map(str, range(cases))), parallel)
    assert used == [expected, expected, 8] and capsys.readouterr().err.count("Device: cuda:0") == 1
