"""The segmenter's three networks, on the CPU and the pretend GPU, and the plan that sizes them."""

import os
from contextlib import nullcontext
from dataclasses import replace

import pytest
import SimpleITK as sitk
import torch

from benchmarks.train_shipped import NETWORK, SEGMENTERS
from radnet.errors import InputError
from radnet.execution.cache import Cache
from radnet.networks.runtime import load_weights, within_memory
from radnet.segmentation import Example
from radnet.segmentation.unet import planning
from radnet.segmentation.unet.cards import train_on_cards
from radnet.segmentation.unet.planning import CohortSize, as_overrides, full_size, plan
from radnet.segmentation.unet.prediction import MIRRORED, new_network
from radnet.segmentation.unet.segmenter import UNetSegmenter
from radnet.segmentation.unet.stored import StoredUNet
from radnet.segmentation.unet.training import fitting
from radnet.segmentation.unet.training.examples import write_example
from radnet.segmentation.unet.training.patches import PatchSampler
from radnet.segmentation.unet.training.transfer import copy_weights
from radnet.segmentation.unet.training.warps import Warper
from tests.imaging.studies import protocol
from tests.pretend_gpu import pretend_gpu
from tests.segmentation.support import GLIOMA, labels_of, reloaded, segmenter_settings, study
from tests.segmentation.test_unet import CPU, TINY
from tests.support import radnet

SMALL = ("filters=[4,8,16]", "patch=16", "batch_size=2", "spacing=1", "learning_rate=0.03")
BRAINS = CohortSize(cases=200, volume_mm3=156 * 190 * 152, voxel_mm=1)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    cases = [study(folder / str(seed), seed)[1:] for seed in range(3)]
    return {str(n): Example(str(n), lambda one=one: one, n % 2) for n, one in enumerate(cases)}


def fit(examples, folder, *values, device="auto"):
    settings = segmenter_settings("monai", *values)
    return UNetSegmenter.fit(examples, GLIOMA, settings, Cache(folder / "cache"), device, 1)


def dice(first, second):
    return 2 * ((first > 0) & (second > 0)).sum() / ((first > 0).sum() + (second > 0).sum())


@pytest.mark.parametrize("on_gpu", [False, True], ids=["cpu", "gpu"])
@pytest.mark.parametrize("network", ["unet", "segresnet", "dynunet"])
def test_each_network_learns_saves_loads_and_predicts(network, on_gpu, examples, tmp_path):
    scan, mask = study(tmp_path / "new", 9)[1:]
    device = "auto" if on_gpu else "cpu"
    with pretend_gpu() if on_gpu else nullcontext() as gpu:
        trained = fit(examples, tmp_path, *SMALL, f"network={network}", "steps=30", device=device)
        found = sitk.GetArrayFromImage(trained.segment(scan, device).mask)
    if on_gpu:
        # The first step of each fold follows the moving of its network.
        assert [bool(waits) for waits in gpu.steps] == [True, *[False] * 29] * 2
    loaded = reloaded(trained, tmp_path / "model")
    assert loaded.config.settings.network == network
    assert dice(found, sitk.GetArrayViewFromImage(mask)) > 0.7
    assert dice(found, labels_of(loaded, scan)) >= (0.97 if on_gpu else 1)

    # Going on from it with two of its channels gives what it gives for those two.
    start = StoredUNet.read(tmp_path / "model")
    theirs, ours = (new_network(*n, start.config.settings).eval() for n in ((4, 3), (2, 1)))
    load_weights(theirs, start.members[0].path)
    copy_weights(start, 0, ours, protocol(["flair", "t1c"]))
    images = torch.randn(2, 4, 16, 16, 16).index_fill(1, torch.tensor([0, 2]), torch.nan)
    torch.testing.assert_close(ours(images[:, [3, 1]]), theirs(images)[:, :1], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("capability", "waits"), [((8, 6), 0), ((7, 5), 1)])
def test_a_step_with_every_option_waits_only_on_a_card_without_bfloat16(
    capability, waits, examples, tmp_path
):
    options = {"refine": True, "symmetry": True, "channel_dropout": 0.5, "transplants": 1}
    settings, cases = replace(TINY, spacing=2, steps=6, **options), list(examples.values())
    order = os.environ.get("CUDA_DEVICE_ORDER")
    # So little memory that one example stays on the card, and the others are sent for each patch.
    with pretend_gpu(gigabytes=0.0002, capability=capability) as gpu:
        fitting.fit_member(tmp_path, tmp_path, cases, GLIOMA, settings, 0, "cuda", threads=2)
        assert os.environ.get("CUDA_DEVICE_ORDER") == order
    assert [len(one) for one in gpu.steps[1:]] == [waits] * 5, gpu.steps[1:]


def test_a_gpu_cuts_the_patches_that_a_cpu_cuts(examples, tmp_path):
    settings = replace(TINY, spacing=2, refine=True)
    example = write_example(tmp_path / "a", *examples["0"].load(), GLIOMA, settings)

    def sample(device):
        torch.manual_seed(0)
        found = PatchSampler([example], 3, settings, Warper(16, device)).sample(4)
        return [one.cpu() for one in (*found.patches, *found.fine)]

    with pretend_gpu():
        there = sample(torch.device("cuda:0"))
    torch.testing.assert_close(there, sample(CPU))


@pytest.mark.parametrize("sizes", [(5, 9, 12), (40, 16, 23)])
def test_windows_and_their_padding_keep_each_voxel_in_its_place(sizes):
    network = new_network(1, 1, replace(TINY, network="dynunet"))
    network.body, volume, seen = torch.nn.Identity(), torch.rand(1, *sizes), set()
    network.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].shape[2:]))
    torch.testing.assert_close(network.outputs(volume, MIRRORED), torch.stack([volume] * 2))
    assert seen == {(16, 16, 16)}


@pytest.mark.parametrize(
    ("cohort", "gigabytes", "given", "expected"),
    [
        (BRAINS, 80, (), (1, 128, 4)),
        (BRAINS, 24, (), (1, 112, 4)),
        (BRAINS, 8, (), (1, 80, 4)),
        (BRAINS, 8, ("patch=96",), (1, 96, 2)),
        (BRAINS, 24, ("batch_size=2",), (1, 128, 3)),
        (BRAINS, 80, ("spacing=2",), (2, 80, 16)),
        # Nodules' crops, and whole bodies of which a patch at 1 mm would hold a sixtieth.
        (CohortSize(500, 34**3, 1), 24, (), (1, 32, 16)),
        (CohortSize(50, 400 * 400 * 800, 1), 80, (), (1.75, 128, 4)),
    ],
)
def test_the_plan_follows_the_cohort_the_memory_and_what_is_given(
    cohort, gigabytes, given, expected
):
    found = full_size("segresnet", segmenter_settings("monai", *given), cohort, gigabytes)
    assert (found["spacing"], found["patch"], found["batch_size"]) == expected


@pytest.mark.parametrize("network", ["segresnet", "dynunet"])
def test_the_plan_allows_for_what_a_network_keeps_for_its_backward_pass(network):
    settings = replace(TINY, network=network, filters=(8, 16, 32, 64))
    kept, images = {}, torch.randn(2, 1, 32, 32, 32)

    def keep(tensor):
        # Kernels do not grow with the batch.
        if len(tensor) == len(images):
            kept[tensor.data_ptr()] = tensor.numel()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        new_network(1, 1, settings)(images)
    in_16_bits = 2 * sum(kept.values()) / images.numel() / settings.filters[0]
    assert 0.3 < in_16_bits / planning.BYTES_PER_VALUE < 0.6


def test_auto_is_full_size_on_a_gpu_and_its_printed_plan_repeats_on_a_cpu(examples):
    cases, settings = list(examples.values()), segmenter_settings("monai")
    small, full = plan(settings, cases, None), plan(settings, cases, 24)
    assert (small.network, small.filters, small.spacing) == ("unet", (8, 24, 48, 96), 2.5)
    assert (full.network, full.filters, full.spacing) == ("segresnet", (32, 64, 128, 256), 1)
    by_hand = (word.removeprefix("segmenter.") for word in as_overrides(full).split())
    assert plan(segmenter_settings("monai", *by_hand), cases, None) == full


@pytest.mark.parametrize("name", SEGMENTERS)
def test_the_shipped_recipes_are_the_same_on_any_device(name, examples):
    values = (f"{key}={value}" for key, value in (NETWORK | SEGMENTERS[name]).items())
    settings, cases = segmenter_settings("monai", *values), list(examples.values())
    assert plan(settings, cases, 80) == plan(settings, cases, None)


def test_running_out_of_memory_in_another_gpus_process_halves_the_batch():
    def run(batch):
        if batch > 2:
            # As torch.multiprocessing passes on the error of a process.
            raise torch.multiprocessing.ProcessRaisedException(text, 1, 1234)
        return batch

    text = "-- Process 1 terminated:\nTraceback ...\ntorch.OutOfMemoryError: CUDA out of memory."
    assert within_memory(run, 8) == 2
    text = "ValueError: something else"
    with pytest.raises(torch.multiprocessing.ProcessRaisedException):
        within_memory(run, 8)


def test_more_devices_than_there_are_cards_is_refused(examples, tmp_path):
    with pretend_gpu(count=2), pytest.raises(InputError, match="devices=2 needs so many GPUs"):
        fit(examples, tmp_path, *SMALL, "devices=2", device="cuda:1")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("network=segresnet refine=true", "refine is for segmenter.network=unet"),
        ("network=dynunet chest=true", "chest is for segmenter.network=unet"),
        ("network=segresnet filters=[8,24,48]", "Give [8, 16, 32]"),
        ("network=dynunet start=glioma", "that of segmenter.start"),
        ("network=dynunet path=run/model", "this one is trained already"),
        ("patch=7", "greater than or equal to 16"),
        ("network=vnet", "'auto', 'unet', 'segresnet' or 'dynunet'"),
    ],
)
def test_what_a_network_cannot_obey_is_refused(overrides, cause, tmp_path, capsys):
    given = ["data=glioma", "segmenter=monai", *(f"segmenter.{one}" for one in overrides.split())]
    assert radnet("segment", *given, "data.table=any.csv", out=tmp_path / "out") == 2
    assert cause in capsys.readouterr().err


def test_each_card_trains_its_own_folds():
    def train(fold, device, threads):
        return fold, device, os.getpid()

    with pretend_gpu(count=2):
        folds, devices, processes = zip(*train_on_cards(train, 3, "auto", 1, 2), strict=True)
        alone = train_on_cards(train, 2, "cuda:1", 1, 2)
        shared = train_on_cards(train, 2, "cuda:1", 1, 2, shared=True)
    assert [one[:2] for one in shared] == [(0, "cuda:1"), (1, "cuda:1")]
    assert os.getpid() not in {one[2] for one in shared}
    assert folds == (0, 1, 2) and devices[0] == devices[2] != devices[1]
    assert os.getpid() not in processes
    assert alone == [(fold, "cuda:1", os.getpid()) for fold in range(2)]
