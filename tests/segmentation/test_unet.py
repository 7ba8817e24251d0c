"""radnet's own network: its optimiser, its patches and its training."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from safetensors.torch import load_file

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.imaging import prepare_scan
from radnet.networks import training
from radnet.networks.muon import Muon
from radnet.networks.unet import NestedUNet
from radnet.segmentation import Example
from radnet.segmentation.postprocessing import chosen_lesions, surest_parts
from radnet.segmentation.settings import UNetTraining
from radnet.segmentation.unet.prediction import MIRRORED
from radnet.segmentation.unet.training import fitting
from radnet.segmentation.unet.training.augmentation import ScannerAugmentation
from radnet.segmentation.unet.training.examples import write_example
from radnet.segmentation.unet.training.patches import Patches, PatchSampler
from radnet.segmentation.unet.training.warps import Warper
from radnet.segmentation.unet.volumes import coarsen

CT = Protocol({"ct": "ct"}, "ct", 1.0, {"ball": (1,)}, {"ball": ("ball",)})
CPU = torch.device("cpu")
TINY = UNetTraining(
    spacing=1,
    filters=(8, 8, 8),
    patch=16,
    batch_size=4,
    steps=12,
    learning_rate=0.01,
    channel_dropout=0,
    transplants=0.5,
    devices=1,
    folds=2,
    seed=0,
)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    """A bright ball at the very middle of a small CT."""
    inside = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 5
    noise = np.random.default_rng(0).normal(0, 20, inside.shape)
    path = tmp_path_factory.mktemp("ball") / "ct.nii"
    sitk.WriteImage(sitk.GetImageFromArray(np.where(inside, 50, -850) + noise), path)
    scan = prepare_scan({"ct": Source(path)}, CT)
    return scan, scan.user_grid.image(inside.astype(np.uint8))


def fit(folder, ball, settings=TINY, scratch=None):
    folder.mkdir(exist_ok=True)
    examples = [Example("a", lambda: ball, 1)]
    fitting.fit_member(folder, scratch or folder, examples, CT, settings, 0, "cpu")
    return load_file(folder / "weights.safetensors")


def test_a_muon_step_has_the_gradients_singular_vectors_and_evens_out_its_values():
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.zeros(8, 4, 3, 3, 3))
    gradient = torch.randn(8, 108) * torch.logspace(0, -1.5, 8)[:, None]
    kernel.grad = gradient.view_as(kernel).clone()
    Muon([kernel], rate=1.0, weight_decay=0).step()
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    values = left.T @ -kernel.detach().flatten(1) @ right.T / (0.2 * 108**0.5)
    assert ((values.diag() > 0.65) & (values.diag() < 1.25)).all()
    assert (values - values.diag().diag()).abs().max() < 1e-2


def test_coarser_voxels_are_means_by_overlap(ball):
    line = np.arange(5, dtype=np.float32).reshape(1, 1, 1, 5)
    expected = [(0 + 1 + 0.5 * 2) / 2.5, (0.5 * 2 + 3 + 4) / 2.5]
    assert coarsen(line, ball[0], 2.5).flatten().tolist() == pytest.approx(expected)


def test_patches_keep_mask_and_image_together_and_hide_where_the_crop_was_centred(ball, tmp_path):
    example = write_example(tmp_path / "a", *ball, CT, TINY)
    torch.manual_seed(0)
    images, regions = PatchSampler([example], 1, TINY, Warper(16, CPU)).sample(100).patches
    assert (images - (-850 + 900 * regions)).abs().max() < 100
    assert (regions[:, 0, 8, 8, 8] > 0.5).float().mean() < 0.4


def test_other_scanners_leave_blank_voxels_blank_and_always_keep_a_channel():
    torch.manual_seed(0)
    images = torch.randn(400, 4, 8, 8, 8)
    images[..., 0] = 0
    scanners = ScannerAugmentation(["mr"] * 4, 1, torch.ones(4, 1, 1, 1), channel_dropout=1)
    changed = scanners(Patches(images, torch.zeros(400, 1, 8, 8, 8)), seed=0)
    kept = ~changed.isnan().any(dim=(2, 3, 4))
    assert len(kept.unique(dim=0)) == 15 and kept.any(1).all()
    assert 0.5 < (kept == torch.tensor([False, True, False, False])).all(1).float().mean() < 0.7
    with_scalp = changed[kept][..., 0].any(dim=(1, 2))
    assert 0 < with_scalp.float().mean() < 0.2


def test_a_stopped_training_resumes_to_the_weights_of_an_unbroken_one(ball, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SAVE_EVERY", 5)
    unbroken, loss, steps = fit(tmp_path / "a", ball), fitting._loss, []

    def stopping(*arguments):
        steps.append(1)
        if len(steps) == 8:
            raise OSError("power cut")
        return loss(*arguments)

    monkeypatch.setattr(fitting, "_loss", stopping)
    with pytest.raises(OSError, match="power cut"):
        fit(tmp_path / "b", ball)
    resumed = fit(tmp_path / "b", ball)
    assert len(steps) == 8 + 12 - 5
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


@pytest.fixture
def room_for(monkeypatch):
    """Makes the network fail as on a GPU with room for so many patches."""
    forward = NestedUNet.forward

    def limit(patches):
        sizes = []

        def limited(self, images):
            sizes.append(len(images))
            if len(images) > patches:
                raise torch.OutOfMemoryError
            return forward(self, images)

        monkeypatch.setattr(NestedUNet, "forward", limited)
        return sizes

    return limit


def test_running_out_of_memory_halves_the_batch(ball, tmp_path, room_for):
    network, volume = NestedUNet(1, 1, (8, 8, 8)).eval(), torch.randn(1, 9, 10, 11)
    expected = network.outputs(volume, MIRRORED)
    sizes = room_for(2)
    fit(tmp_path / "a", ball, replace(TINY, batch_size=8))
    assert sizes == [8, 4] + [2] * 12
    room_for(1)
    torch.testing.assert_close(network.outputs(volume, MIRRORED), expected)
    room_for(0)
    with pytest.raises(InputError, match="even for a batch of one"):
        network.outputs(volume, MIRRORED)


def test_two_processes_train_one_network_together(ball, tmp_path):
    single, together = (fit(tmp_path / str(n), ball, replace(TINY, devices=n)) for n in (1, 2))
    start = fit(tmp_path / "start", ball, replace(TINY, learning_rate=1e-9, steps=1))
    moves = [(end["head.weight"] - start["head.weight"]).flatten() for end in (single, together)]
    assert not torch.equal(*moves) and torch.cosine_similarity(*moves, dim=0) > 0.7


def test_a_volume_in_several_windows_gets_the_probabilities_of_one_window(monkeypatch):
    torch.manual_seed(0)
    network, volume = NestedUNet(1, 2, (8, 8, 8)).eval(), 5 * torch.randn(1, 9, 10, 90)
    whole = network.outputs(volume, MIRRORED)
    monkeypatch.setattr("radnet.networks.segmentation._LARGEST_WINDOW", 48)
    pieced = network.outputs(volume, MIRRORED)
    assert not torch.equal(pieced, whole)
    assert np.corrcoef(pieced[0, 0].flatten(), whole[0, 0].flatten())[0, 1] > 0.97


@pytest.mark.parametrize(("smallest_share", "kept"), [(0.1, 6), (0.5, 5)])
def test_a_part_far_smaller_than_the_largest_is_dropped(ball, smallest_share, kept):
    found, scan = np.array([[[0, 1, 1, 1, 1, 1, 0, 0, 1]]], bool), ball[0]
    assert chosen_lesions(found, scan.grid, scan, smallest_share).sum() == kept


@pytest.mark.parametrize(("share", "gap", "kept"), [(0.9, 5, 2), (0.7, 5, 6), (0.9, 4, 6)])
def test_a_distant_part_far_less_sure_than_another_is_dropped_even_if_larger(share, gap, kept):
    probability = np.array([[[0.6, 0.8, 0.7, 0.7, *[0.1] * gap, 0.55, 1]]])
    assert surest_parts(probability > 0.5, probability, share).sum() == kept
