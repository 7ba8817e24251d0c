import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch

from radnet.errors import CaseError, InputError
from radnet.segmentation import Example, NnUNetSegmenter
from radnet.segmentation.nnunet.fitting import train_folds
from tests.segmentation.support import GLIOMA, Trap, labels_of, reloaded, segmenter_settings, study
from tests.support import radnet, read

pytest.importorskip("nnunetv2")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# Our labels for nnU-Net's 0, 1, 2, 3: background, oedema, necrosis, enhancing.
OURS = np.array([0, 2, 1, 4])
REGIONS = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": [3]}


@pytest.fixture(scope="module")
def settings():
    small = ["folds=2", "epochs=6", "steps_per_epoch=2", "smallest_share=0", "review_above=1"]
    return segmenter_settings("nnunet", *small)


def opened(path, protocol, settings):
    return NnUNetSegmenter.from_settings(replace(settings, path=str(path)), protocol)


def fit(folder, examples, settings, scratch):
    trained = train_folds(examples, GLIOMA, settings, "cpu", 1, scratch)
    return reloaded(NnUNetSegmenter(*trained, GLIOMA), folder)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings):
    root = tmp_path_factory.mktemp("nnunet")
    # The training files are stored in different ways, and the last lacks a channel.
    studies = [study(root / str(n), n, code) for n, code in enumerate(("LPS", "RAS", "PIR") * 2)]
    del studies[-1][1].channels["flair"]
    examples = [Example(f"scan{n}", lambda s=s: s[1:], n % 2) for n, s in enumerate(studies)]
    before = dict(os.environ)
    segmenter = fit(root / "model", examples, settings, root / "scratch")
    assert not [name for name in os.environ.keys() - before.keys() if "nnUNet" in name]
    results = next(root.glob("scratch/*/results/*/*/plans.json")).parent
    return SimpleNamespace(root=root, results=results, segmenter=segmenter, examples=examples)


@pytest.fixture
def theirs(trained, tmp_path):
    """The results as a user would have them, with BraTS' names."""
    folder = shutil.copytree(trained.results, tmp_path / "Dataset137" / trained.results.name)
    channels = dict(enumerate(("T1", "T1ce", "T2", "Flair")))
    edit(folder / "dataset.json", lambda d: d.update(channel_names=channels, labels=REGIONS))
    return folder


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_checkpoints(folder, change):
    for path in folder.glob("fold_*/checkpoint_final.pth"):
        checkpoint = torch.load(path, weights_only=False)
        change(checkpoint)
        torch.save(checkpoint, path)


def own_mask(folder, files, folds=None):
    """What nnU-Net's own predictor writes for these files."""
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), folds)
    predictor.dataset_json["file_ending"] = ".nii.gz"
    files = list(files)
    out = files[0].parent / "own"
    predictor.predict_from_files_sequential([[str(file) for file in files]], [str(out)])
    mask = sitk.GetArrayFromImage(sitk.ReadImage(f"{out}.nii.gz"))
    assert len(np.unique(mask)) > 2
    return mask


def test_masks_equal_those_of_nnunets_own_predictor(trained, tmp_path, capfd):
    files, scan, truth = study(tmp_path, 9)
    whole, member = (
        labels_of(trained.segmenter, scan),
        labels_of(trained.segmenter.by_fold[1], scan),
    )
    assert capfd.readouterr().out == ""
    assert np.array_equal(whole, OURS[own_mask(trained.results, files.values())])
    assert np.array_equal(member, OURS[own_mask(trained.results, files.values(), [1])])
    assert not np.array_equal(whole, member)
    tumour = sitk.GetArrayFromImage(truth) > 0
    assert 2 * (tumour & (whole > 0)).sum() / (tumour.sum() + (whole > 0).sum()) > 0.6


def test_a_model_that_radnet_trained_gives_one_mask_however_a_file_is_stored(trained, tmp_path):
    masks = [
        trained.segmenter.by_fold[0].segment(study(tmp_path / code, 9, code)[1], "cpu").mask
        for code in ("LPS", "ASL")
    ]
    assert np.array_equal(*(sitk.GetArrayFromImage(sitk.DICOMOrient(m, "LPS")) for m in masks))


def test_each_fold_trains_on_our_split_without_the_case_that_lacks_a_channel(trained):
    seen = [[trained.segmenter.by_fold[f].has_seen(f"scan{n}") for n in range(6)] for f in (0, 1)]
    assert np.array(seen, int).tolist() == [[0, 1, 0, 1, 0, 0], [1, 0, 1, 0, 1, 0]]
    for fold, counts in enumerate(("2 training and 3", "3 training and 2")):
        log = next(trained.results.glob(f"fold_{fold}/training_log*")).read_text()
        assert "existing split file" in log
        assert counts in log
    assert trained.segmenter.holding_out(["scan1"]) is trained.segmenter.by_fold[1]
    assert trained.segmenter.holding_out(["scan9"]) is trained.segmenter
    with pytest.raises(CaseError, match="no flair image"):
        trained.segmenter.segment(trained.examples[-1].load()[0], "cpu")


def test_mirroring_can_be_turned_off_in_a_saved_model_and_not_on_again(trained):
    plain = trained.segmenter.adjusted({"mirroring": False, "review_above": 0.2})
    assert (plain.config.mirror_axes, plain.config.adapter.review_above) == ((), 0.2)
    assert plain.key != trained.segmenter.key and plain.has_seen("scan1")
    with pytest.raises(InputError, match="saved without it"):
        plain.adjusted({"mirroring": True})


def test_a_killed_training_goes_on_from_its_last_checkpoint(trained, settings, tmp_path):
    scratch = shutil.copytree(trained.root / "scratch", tmp_path / "scratch")
    work = next(scratch.glob("*/job.json")).parent
    final = next(work.glob("results/*/*/fold_1/checkpoint_final.pth"))
    checkpoint = torch.load(final, weights_only=False)
    torch.save(checkpoint | {"current_epoch": 5}, final.with_name("checkpoint_latest.pth"))
    final.unlink()
    (work / "log.txt").unlink()
    again = fit(tmp_path / "model", trained.examples, settings, scratch)
    lines = (work / "log.txt").read_text().splitlines()
    assert [line.split(": ")[-1].strip() for line in lines if "Epoch " in line][::2] == ["Epoch 5"]
    assert again.by_fold[0].key == trained.segmenter.by_fold[0].key


@pytest.mark.parametrize(
    ("device", "asked", "workers", "augmenters", "visible"),
    [
        ("cpu", 3, 3, 0, ""),
        ("cuda:1", 3, 3, 3, "7"),
        ("cuda", 1, 1, 0, "5,7"),
        ("cuda", 99, 8, 8, "5,7"),
    ],
)
def test_nnunet_gets_the_runs_workers_and_sees_only_its_device(
    trained, settings, tmp_path, monkeypatch, device, asked, workers, augmenters, visible
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr("radnet.networks.runtime.find_device", torch.device)
    start = Mock(side_effect=InterruptedError)
    monkeypatch.setattr("subprocess.Popen", start)
    with pytest.raises(InterruptedError):
        train_folds(trained.examples, GLIOMA, settings, device, asked, tmp_path)
    job = json.loads(next(tmp_path.glob("*/job.json")).read_text())
    assert (job["workers"], job["augmenters"]) == (workers, augmenters)
    assert start.call_args.kwargs["env"]["CUDA_VISIBLE_DEVICES"] == visible


def test_a_study_with_nnunet_ends_with_a_report_and_its_model_predicts(tmp_path):
    """These crops are so small that nnU-Net's deep supervision would make every weight NaN."""
    random, rows = np.random.default_rng(0), []
    for number in range(12):
        centre = random.uniform(5, 6, (3, 1, 1, 1))
        ball = np.linalg.norm(np.indices((12, 12, 12)) - centre, axis=0) < 4.5 + number % 2
        hu = np.where(ball, 20, -800) + random.normal(0, 40, ball.shape)
        for name, values in (("ct", hu.astype(np.int16)), ("mask", ball.astype(np.uint8))):
            sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / f"{name}{number}.nii")
        rows.append([f"c{number}", f"ct{number}.nii", f"mask{number}.nii", "ab"[number % 2]])
    cohort = pd.DataFrame(rows, columns=["case_id", "ct", "mask", "malignancy"])
    cohort[:10].to_csv(tmp_path / "cohort.csv", index=False)
    cohort[10:].drop(columns="mask").to_csv(tmp_path / "new.csv", index=False)

    data = ["data=lung_nodule", f"data.table={tmp_path / 'cohort.csv'}", "features=lung_ith"]
    model = ["model=logistic", "deep=none", "validation=cv", "validation.folds=2", "budget=quick"]
    few = ["folds=2", "epochs=3", "steps_per_epoch=4", "mirroring=false"]
    nnunet = ["segmenter=nnunet", *(f"segmenter.{text}" for text in few), "device=cpu"]
    run, new = tmp_path / "run", tmp_path / "predicted"
    assert radnet("train", *data, *model, *nnunet, out=run) == 0
    assert "nnU-Net (2 folds)" in (run / "report.html").read_text()
    assert radnet("predict", checkpoint=run / "model", input=tmp_path / "new.csv", out=new) == 0
    assert read(new, "predictions")["prob_malignancy_b"].notna().tolist() == [True, True]
    found = sitk.GetArrayFromImage(sitk.ReadImage(new / "masks" / "c11.nii.gz")) > 0
    assert 2 * (found & ball).sum() / (found.sum() + ball.sum()) > 0.7


def test_the_saved_model_has_no_pickle_and_no_path(trained, tmp_path):
    trained.segmenter.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    assert not any(trained.root.name in path.read_text() for path in tmp_path.glob("*.json"))
    assert NnUNetSegmenter.load(tmp_path, GLIOMA).key == trained.segmenter.key
    with pytest.raises(InputError, match="same data preset"):
        NnUNetSegmenter.load(tmp_path, replace(GLIOMA, channels={"t1c": "mr"}))
    text = (tmp_path / "nnunet.json").read_text()
    (tmp_path / "nnunet.json").write_text(text.replace("torch.nn.LeakyReLU", "builtins.print"))
    with pytest.raises(InputError, match="does not run"):
        NnUNetSegmenter.load(tmp_path, GLIOMA)


@pytest.mark.parametrize(
    ("reader", "masked", "stored_as"),
    [("SimpleITKIO", False, "RAS"), ("NibabelIOWithReorient", True, "PIR")],
)
def test_a_users_model_sees_what_nnunet_would_show_it(
    theirs, settings, tmp_path, reader, masked, stored_as
):
    def change(plans):
        plans.update(image_reader_writer=reader)
        plans.update(transpose_forward=[1, 2, 0], transpose_backward=[2, 0, 1])
        plans["configurations"]["3d_fullres"].update(
            use_mask_for_norm=[masked] * 4, spacing=[1.2, 1.1, 1.2]
        )

    edit(theirs / "plans.json", change)
    shutil.rmtree(theirs / "fold_0")
    files, scan, _ = study(tmp_path, 9, stored_as)
    # This study lists its channels in another order than the model.
    protocol = replace(GLIOMA, channels=dict(reversed(GLIOMA.channels.items())))
    found = labels_of(reloaded(opened(theirs.parent, protocol, settings), tmp_path / "saved"), scan)
    assert np.array_equal(found, OURS[own_mask(theirs, files.values())])


def test_a_users_plain_labels_are_matched_by_name_and_not_by_value(theirs, settings, tmp_path):
    def four_classes(checkpoint):
        weights = checkpoint["network_weights"]
        for name in [name for name in weights if "seg_layers" in name]:
            weights[name] = torch.cat([-weights[name][:1], weights[name]])

    shutil.rmtree(theirs / "fold_0")
    edit_checkpoints(theirs, four_classes)
    labels = {"background": 0, "Edema": 3, "enhancing tumour": 1, "non-enhancing tumor": 2}
    edit(theirs / "dataset.json", lambda dataset: dataset.update(labels=labels))
    files, scan, _ = study(tmp_path, 9)
    found = labels_of(opened(theirs, GLIOMA, settings), scan)
    assert np.array_equal(found, np.array([0, 4, 1, 2])[own_mask(theirs, files.values())])


def test_names_that_do_not_tell_are_refused_until_a_setting_does(trained, settings):
    with pytest.raises(InputError, match=r"region1.*segmenter\.outputs"):
        opened(trained.results, GLIOMA, settings)
    settings = replace(settings, outputs=("wt", "tc", "et"))
    with pytest.raises(InputError, match=r"zscore.*segmenter\.channels"):
        opened(trained.results, GLIOMA, settings)
    settings = replace(settings, channels=tuple(GLIOMA.channels), orientation="LPS")
    assert opened(trained.results, GLIOMA, settings).config == trained.segmenter.config


def test_a_scan_unlike_the_training_files_is_marked(theirs, settings, tmp_path):
    masked = {"use_mask_for_norm": [True] * 4}
    edit(theirs / "plans.json", lambda plans: plans["configurations"]["3d_fullres"].update(masked))
    segmenter = opened(theirs, GLIOMA, replace(settings, mirroring=False))
    scan = study(tmp_path / "axial", 9)[1]
    assert segmenter.segment(scan, "cpu").warnings == ()
    scan.channels["t1"] += 1
    assert "zero around the anatomy" in segmenter.segment(scan, "cpu").warnings[0]
    sagittal = study(tmp_path / "sagittal", 9, "PIR")[1]
    assert "stored as PIR" in segmenter.segment(sagittal, "cpu").warnings[0]


def test_a_model_of_crops_does_not_search_a_whole_scan(theirs, settings, tmp_path):
    crops = {"shapes_after_crop": [[6, 6, 6]], "spacings": [[1, 1, 1]]}
    edit(theirs / "dataset_fingerprint.json", lambda fingerprint: fingerprint.update(crops))
    with pytest.raises(CaseError, match="largest training scan"):
        opened(theirs, GLIOMA, settings).segment(study(tmp_path, 9)[1], "cpu")


def test_a_checkpoint_with_code_is_refused_unrun(theirs, settings, tmp_path):
    edit_checkpoints(theirs, lambda checkpoint: checkpoint.update(trap=Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match="could run code"):
        opened(theirs, GLIOMA, settings)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("torch.nn.LeakyReLU", "builtins.print", "nonlin = 'builtins.print'"),
        ('"batch_dice"', '"previous_stage": "3d_lowres", "batch_dice"', "previous_stage"),
        ('"conv_bias": true', '"conv_bias": false', "do not fit"),
        ("configurations", "stages", "not those of an nnU-Net 2"),
    ],
)
def test_plans_that_cannot_be_followed_are_refused(theirs, settings, old, new, message):
    (theirs / "plans.json").write_text((theirs / "plans.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        opened(theirs, GLIOMA, settings)


def test_a_folder_with_two_models_is_refused_with_both(theirs, settings):
    shutil.copytree(theirs, theirs.with_name("other"))
    with pytest.raises(InputError, match="3d_fullres, other"):
        opened(theirs.parent, GLIOMA, settings)
