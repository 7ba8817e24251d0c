"""The U-Net's symmetry, its finer outline, whole chests, and starting from other weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import radnet as package
from radnet.cohort.case import Source
from radnet.imaging import prepare_scan, read_labels
from radnet.networks.runtime import load_weights
from radnet.segmentation.ensemble import public_fingerprints
from radnet.segmentation.unet.prediction import new_network
from radnet.segmentation.unet.stored import StoredUNet
from radnet.segmentation.unet.symmetry import midplane, with_reflection
from radnet.segmentation.unet.training.examples import write_example
from radnet.segmentation.unet.training.patches import PatchSampler
from radnet.segmentation.unet.training.transfer import copy_weights, mix_with_start
from radnet.segmentation.unet.training.warps import Warper, interpolated
from radnet.segmentation.unet.volumes import channel_volume, imaged_box
from radnet.shipped import shipped_model
from tests.imaging.studies import glioma_protocol, glioma_sources, protocol
from tests.segmentation.support import GLIOMA, study
from tests.segmentation.test_unet import CPU, TINY
from tests.support import located, radnet, read


@pytest.mark.parametrize("degrees", [(0, 0, 0), (15, 0, 0), (-10, 12, 20)])
def test_the_midplane_of_a_real_brain_turns_with_it(shared_data, degrees):
    folder = shared_data / "glioma" / "TCGA-02-0006"
    scan = prepare_scan(glioma_sources(folder, ["t1c"]), glioma_protocol(["t1c"]))
    brain = np.pad(channel_volume(scan, ["t1c"], imaged_box(scan), 2.0)[0].numpy(), 6)
    turn, centre = Rotation.from_euler("xyz", degrees, degrees=True), np.array(brain.shape) / 2
    back = turn.inv().as_matrix()
    turned = ndimage.affine_transform(brain, back, centre - back @ centre, order=1)
    normal, _ = midplane(turned[None])
    # The study is in an atlas' space, whose x is from right to left.
    assert np.degrees(np.arccos(abs(normal @ turn.apply([0, 0, 1])))) < 3
    image, reflection = with_reflection(torch.from_numpy(turned[None])).numpy() != 0
    assert (image & reflection).sum() > 0.93 * image.sum()


@pytest.mark.parametrize("corners", [False, True])
def test_interpolating_an_axis_at_a_time_equals_torchs_trilinear(corners):
    cubes = torch.randn(2, 3, 5, 5, 5)
    expected = torch.nn.functional.interpolate(cubes, 12, mode="trilinear", align_corners=corners)
    torch.testing.assert_close(interpolated(cubes, 12, corners), expected)


def test_a_fine_patch_shows_the_same_place_as_its_box_of_the_coarse_one(tmp_path):
    settings = replace(TINY, spacing=2, refine=True, symmetry=True)
    example = write_example(tmp_path / "a", *study(tmp_path, 0)[1:], GLIOMA, settings)
    torch.manual_seed(0)
    sample = PatchSampler([example], 3, settings, Warper(16, CPU)).sample(20)
    assert sample.patches.images.shape[1] == 8 and sample.fine.images.shape[1:] == (4, 24, 24, 24)
    for coarse, fine in zip(sample.patches, sample.fine, strict=True):
        boxes = [one[:3, *box] for one, box in zip(coarse, sample.boxes, strict=True)]
        pooled = torch.nn.functional.avg_pool3d(fine[:, :3], 2)
        assert np.corrcoef(torch.stack(boxes).flatten(), pooled.flatten())[0, 1] > 0.9


def test_lesions_are_pasted_into_a_real_chest_as_dense_tissue_of_many_sizes(shared_data, tmp_path):
    settings, ct, examples = replace(TINY, spacing=2, chest=True), protocol(["ct"], 2.0), []
    for folder, row in (("chest_tumours", 0), ("lung_nodule", 12)):
        case = located(shared_data / folder / "cohort.csv").iloc[row]
        scan = prepare_scan({"ct": Source.of_cell(case["ct"], tmp_path)}, ct)
        mask, _ = read_labels(Source.of_cell(case["mask"], tmp_path), scan, ct)
        examples.append(write_example(tmp_path / folder, scan, mask, ct, settings))
    assert [one.is_chest for one in examples] == [True, False]
    torch.manual_seed(0)
    images, regions = PatchSampler(examples, 1, settings, Warper(16, CPU)).sample(200).patches
    images, voxels = images[:110], (inside := regions[:110] > 0.9).sum(dim=(1, 2, 3, 4))
    assert (
        0.3 < (voxels == 0).float().mean() < 0.75 and voxels.max() > 20 * voxels[voxels > 0].min()
    )
    assert (images[inside] > -300).float().mean() > 0.9


def test_copied_weights_give_what_the_start_gives_for_the_channels_that_a_study_has():
    start = StoredUNet.read(shipped_model("glioma") / "segmenter")
    settings = start.config.settings
    theirs, ours = new_network(4, 3, settings), new_network(2, 1, settings).eval()
    load_weights(theirs, start.members[1].path)
    copy_weights(start, 1, ours, protocol(["flair", "t1c"]))
    images = torch.randn(2, 1 + settings.symmetry, 4, 16, 16, 16)
    images[:, :, [0, 2]] = torch.nan
    expected = theirs(images.flatten(1, 2))[:, :1]
    torch.testing.assert_close(
        ours(images[:, :, [3, 1]].flatten(1, 2))[:, :1], expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("cases", "kept"), [(4, 0.5), (36, 0.9)])
def test_more_cases_move_the_weights_further_from_their_start(cases, kept):
    start = StoredUNet.read(shipped_model("lung_nodule") / "segmenter")
    network, study = new_network(1, 1, start.config.settings), protocol(["ct"])
    copy_weights(start, 0, network, study)
    bias = network.state_dict()[f"{network.heads[0]}.bias"]
    before = bias.item()
    bias += 1
    mix_with_start(start, 0, network, study, cases)
    assert bias.item() == pytest.approx(before + kept, abs=1e-5)


def test_training_from_shipped_weights_stays_out_of_fold_for_their_own_patients(
    shared_data, tmp_path
):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 12)
    given = {"data": "lung_nodule", "segmenter__steps": 2, "workers": 1}
    cases = package.segment(table, segmenter__start="lung_nodule", out=tmp_path / "a", **given)
    with pytest.warns(UserWarning, match="no tumour found"):
        nothing = package.segment(table, segmenter="monai", **given)
    assert cases["dice_nodule"].mean() > 0.7 > nothing["dice_nodule"].mean()
    saved = StoredUNet.read(tmp_path / "a" / "model" / "segmenter")
    for patient in table["patient_id"]:
        assert len(saved.unseen_by(public_fingerprints([patient]), len(saved.members))) == 1

    package.segment(table, segmenter__start=tmp_path / "a" / "model", out=tmp_path / "b", **given)
    assert str(tmp_path) not in (tmp_path / "b" / "model" / "segmenter" / "unet.json").read_text()


def test_a_network_that_refines_trains_and_segments(tmp_path):
    rows = []
    for seed in range(4):
        files, _, mask = study(tmp_path / str(seed), seed)
        sitk.WriteImage(mask, path := tmp_path / str(seed) / "mask.nii")
        rows.append({"case_id": f"p{seed}", **files, "mask": path})
    pd.DataFrame(rows).to_csv(tmp_path / "cohort.csv", index=False)
    small = ["filters=[8,8,8]", "patch=16", "steps=120", "refine=true"]
    own = ["data=glioma", "data.brain=null", "segmenter=monai", *(f"segmenter.{s}" for s in small)]
    assert (
        radnet("segment", *own, f"data.table={tmp_path / 'cohort.csv'}", out=tmp_path / "out") == 0
    )
    assert (read(tmp_path / "out", "cases")[["dice_wt", "dice_tc"]].mean() > 0.75).all()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("data=glioma segmenter.start=lung_nodule", "no image of that modality"),
        ("data=glioma segmenter.start=absent", "is not a radnet model"),
        ("data=glioma segmenter.start=glioma segmenter.filters=[8,8,8]", "that of segmenter.start"),
        ("data=glioma segmenter=monai segmenter.chest=true", "one CT channel"),
        ("data=glioma segmenter=monai segmenter.soft_tissue=true", "no channel is CT"),
        ("data=lung_nodule segmenter=monai segmenter.symmetry=true", "skull-stripped"),
        ("data=lung_nodule segmenter=monai segmenter.refine=true", "segmenter.spacing=2 or more"),
    ],
)
def test_options_that_do_not_suit_the_study_are_refused(overrides, cause, tmp_path, capsys):
    assert radnet("segment", *overrides.split(), "data.table=any.csv", out=tmp_path / "out") == 2
    assert cause in capsys.readouterr().err
