"""Raw brain MRI: registration, skull stripping, N4 and the atlas."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from radnet.cohort.case import Source
from radnet.errors import CaseError, InputError
from radnet.imaging import prepare_scan, read_labels
from radnet.imaging.brain import study
from tests.imaging.studies import (
    acquired,
    centre_of,
    dice,
    distances,
    failed,
    glioma_protocol,
    glioma_sources,
    like,
    raw_study,
    rigid_move,
    saved,
    voxels,
)

PAIR = ("t1c", "flair")


def displaced(image, move):
    """The same voxels, with a header that puts them somewhere else."""
    image = sitk.Image(image)
    image.SetOrigin((move[:3, :3] @ image.GetOrigin() + move[:3, 3]).tolist())
    image.SetDirection((move[:3, :3] @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return image


@pytest.fixture(scope="module")
def raw(patient, tmp_path_factory):
    sources, moves = raw_study(patient, tmp_path_factory.mktemp("raw"), np.random.default_rng(1))
    return sources, moves, prepare_scan(sources, glioma_protocol())


def test_a_raw_study_is_registered_within_a_millimetre_and_passes_its_checks(raw, patient):
    _, moves, scan = raw
    brain = sitk.ReadImage(glioma_sources(patient)["t1c"].path)
    for name, move in moves.items():
        assert distances(scan.placements[name].transform, move, brain).mean() < 1
    assert not failed(scan)


def test_a_raw_study_comes_out_like_the_clean_one(raw, patient):
    scan = raw[2]
    for name, source in glioma_sources(patient).items():
        clean = voxels(sitk.Resample(sitk.ReadImage(source.path), scan.channels[name]))
        ours = voxels(scan.channels[name])
        both = (ours != 0) & (clean != 0)
        assert dice(ours, clean) > 0.92
        assert np.corrcoef(ours[both], clean[both])[0, 1] > 0.5
        assert (ours[ours != 0].mean(), ours[ours != 0].std()) == pytest.approx((0, 1), abs=1e-3)


def test_a_mask_drawn_on_a_moved_channel_moves_with_it(raw, patient, tmp_path):
    sources, moves, scan = raw
    truth = sitk.ReadImage(patient / f"{patient.name}_mask.nii.gz")
    flair, t1c = (sitk.ReadImage(sources[name].path) for name in ("flair", "t1c"))
    nearest = {"interpolator": sitk.sitkNearestNeighbor}
    drawn = sitk.Resample(displaced(truth, moves["flair"]), flair, **nearest)
    labels, notes = read_labels(saved(drawn, tmp_path / "m.nii.gz"), scan, glioma_protocol())
    assert dice(voxels(labels), voxels(sitk.Resample(truth, t1c, **nearest))) > 0.85
    assert "mask: drawn on flair, and moved with it onto t1c" in notes


def test_a_mask_in_the_stripped_away_part_is_refused(raw, tmp_path):
    mask = sitk.ReadImage(raw[0]["t1c"].path, sitk.sitkUInt8) * 0
    mask[:10, :10, :10] = 2
    with pytest.raises(CaseError, match="100% outside the brain"):
        read_labels(saved(mask, tmp_path / "m.nii.gz"), raw[2], glioma_protocol())


def test_a_stripped_and_registered_study_is_only_z_scored(patient, monkeypatch):
    monkeypatch.delattr(study, "predicted_mask")
    scan = prepare_scan(glioma_sources(patient), glioma_protocol())
    assert "flair: was already stripped and registered" in scan.notes
    assert not failed(scan)
    for name, source in glioma_sources(patient).items():
        original = voxels(source.path)
        tissue = original[original > 0].astype(float)
        back = voxels(scan.to_user_grid(scan.channels[name], labels=False))
        assert np.abs(back[original > 0] - (tissue - tissue.mean()) / tissue.std()).max() < 0.01
    assert scan.array()[0].size < original.size / 2


def test_a_stripped_channel_that_moved_on_the_same_grid_is_registered(patient, tmp_path):
    sources = glioma_sources(patient, PAIR)
    flair = sitk.ReadImage(sources["flair"].path)
    sources["flair"] = saved(like(np.roll(voxels(flair), 2, axis=1), flair), tmp_path / "a.nii")
    transform = prepare_scan(sources, glioma_protocol(PAIR)).placements["flair"].transform
    moved = np.eye(4)
    moved[1, 3] = 2
    assert distances(transform, moved, flair).mean() < 0.5
    unregistered = prepare_scan(sources, glioma_protocol(PAIR, register=False))
    assert np.array_equal(unregistered.placements["flair"].transform, np.eye(4))


def test_ch2_is_stripped_like_ch2bet_whatever_the_threads(templates, tmp_path):
    random, head = np.random.default_rng(0), sitk.ReadImage(templates / "ch2.nii.gz")
    move = rigid_move(random, centre_of(head))
    inverted = like(np.where(voxels(head) > 25, 255 - voxels(head), 0), head)
    sources = {
        "t1": Source(templates / "ch2.nii.gz"),
        "t2": saved(acquired(inverted, move, random, noise=0.04), tmp_path / "t2.nii"),
    }
    before = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), torch.get_num_threads()
    scans = []
    try:
        for threads in (1, 3):
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
            torch.set_num_threads(threads)
            scans.append(prepare_scan(sources, glioma_protocol(("t1", "t2"), n4=True)))
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before[0])
        torch.set_num_threads(before[1])
    scan, brain = scans[0], sitk.ReadImage(templates / "ch2bet.nii.gz")
    assert (
        dice(voxels(scan.to_user_grid(scan.channels["t1"] != 0, labels=True)), voxels(brain)) > 0.92
    )
    assert distances(scan.placements["t2"].transform, move, brain).mean() < 1
    assert scans[1].array().tobytes() == scan.array().tobytes()


def test_n4_takes_out_most_of_a_bias_field(patient, tmp_path):
    clean = glioma_sources(patient, ["t1"])
    image = sitk.ReadImage(clean["t1"].path)
    field = np.exp(np.linspace(-0.5, 0.5, image.GetWidth()), dtype=np.float32)
    biased = {"t1": saved(like(voxels(image) * field, image), tmp_path / "a.nii")}

    def change(n4):
        a, b = (prepare_scan(s, glioma_protocol(["t1"], n4=n4)).array() for s in (clean, biased))
        return np.abs(a - b).mean()

    assert change(n4=True) < change(n4=False) / 4


def test_the_atlas_undoes_a_move_and_masks_come_back(patient, shared_data, tmp_path):
    protocol = glioma_protocol(["t1"], atlas=str(shared_data / "atlas" / "sri24_t1_brain.nii.gz"))
    sources = glioma_sources(patient, ["t1"])
    in_place = prepare_scan(sources, protocol)
    assert "t1: was already in the atlas's space" in in_place.notes
    image = sitk.ReadImage(sources["t1"].path)
    move = rigid_move(np.random.default_rng(0), centre_of(image), degrees=25, mm=150)
    scan = prepare_scan({"t1": saved(displaced(image, move), tmp_path / "a.nii")}, protocol)
    atlas = sitk.Resample(sitk.ReadImage(protocol.brain.atlas), scan.channels["t1"])
    assert dice(scan.array()[0], voxels(atlas)) > 0.9
    assert not failed(scan)
    mask = displaced(sitk.ReadImage(patient / f"{patient.name}_mask.nii.gz"), move)
    back = scan.to_user_grid(scan.from_user_grid(mask), labels=True)
    assert dice(voxels(back), voxels(mask)) > 0.97
    half = prepare_scan({"t1": saved(image[:, :, :70], tmp_path / "b.nii")}, protocol)
    assert "atlas_overlap" in failed(half)
    with pytest.raises(InputError, match=r"data\.brain\.atlas"):
        prepare_scan(sources, glioma_protocol(["t1"], atlas=str(tmp_path / "none.nii")))


def test_any_subset_of_the_sequences_is_prepared(patient, tmp_path):
    sources = {
        name: saved(sitk.ReadImage(source.path)[::3, ::3, ::3], tmp_path / f"{name}.nii")
        for name, source in glioma_sources(patient).items()
    }
    whole = replace(glioma_protocol(), spacing=3.0)
    expected = prepare_scan(sources, whole).channels
    for kept in (c for count in (1, 2, 3) for c in itertools.combinations(sources, count)):
        scan = prepare_scan({name: sources[name] for name in kept}, whole.keeping(kept))
        assert tuple(scan.channels) == kept
        for name, image in scan.channels.items():
            assert np.abs(voxels(sitk.Resample(expected[name], image) - image)).mean() < 0.01


def test_a_head_without_a_t1_is_stripped_and_marked(raw, patient):
    sources, moves, _ = raw
    scan = prepare_scan(sources, glioma_protocol().keeping(["t2", "flair"]))
    brain = displaced(sitk.ReadImage(glioma_sources(patient)["t2"].path), moves["t2"])
    assert dice(scan.array()[0], voxels(sitk.Resample(brain, scan.channels["t2"]))) > 0.85
    assert "stripped_on_t1" in failed(scan)
