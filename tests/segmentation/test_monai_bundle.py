import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
import yaml
from monai.bundle import ConfigParser

from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.segmentation import MonaiBundleSegmenter
from radnet.segmentation.matching import match_channels, match_outputs
from tests.segmentation.support import (
    GLIOMA,
    Trap,
    labels_of,
    reloaded,
    scan_of,
    segmenter_settings,
    study,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

ORGAN = Protocol({"ct": "ct"}, "ct", 1.0, {"organ": (1,)}, {"organ": ("organ",)})


def call(name, /, **arguments):
    return {"_target_": name, **arguments}


def configuration(network, before, after, window):
    """In the form of the model zoo's inference.json."""
    save = call(
        "SaveImaged",
        keys="pred",
        output_dir="@bundle_root",
        output_postfix="seg",
        separate_folder=False,
        resample=False,
        print_log=False,
    )
    load = call("LoadImaged", keys="image", ensure_channel_first=True)
    loader = call("CheckpointLoader", load_path="$@bundle_root + '/models/model.pt'")
    return {
        "imports": ["$import torch"],
        "bundle_root": ".",
        "device": "$torch.device('cpu')",
        "window": window,
        "network_def": network,
        "network": "$@network_def.to(@device)",
        "preprocessing": call("Compose", transforms=[load, *before]),
        "inferer": call("SlidingWindowInferer", roi_size="@window", sw_batch_size=2, overlap=0.5),
        "postprocessing": call("Compose", transforms=[*after, save]),
        "handlers": [loader],
        "evaluator": call("SupervisedEvaluator", network="@network", inferer="@inferer"),
    }


def invert(nearest):
    return call(
        "Invertd",
        keys="pred",
        transform="@preprocessing",
        orig_keys="image",
        nearest_interp=nearest,
    )


def brats(threshold=0.5):
    """As brats_mri_segmentation, but smaller."""
    small = {"init_filters": 8, "blocks_down": [1, 1], "blocks_up": [1], "dropout_prob": 0.2}
    labels = "$lambda x: torch.where(x[[2]] > 0, 4, torch.where(x[[0]] > 0, 1, 2 * x[[1]]))"
    config = configuration(
        call("SegResNet", in_channels=4, out_channels=3, **small),
        [call("NormalizeIntensityd", keys="image", nonzero=True, channel_wise=True)],
        [
            call("Activationsd", keys="pred", sigmoid=True),
            invert(nearest=False),
            call("AsDiscreted", keys="pred", threshold=threshold),
            call("Lambdad", keys="pred", func=labels),
        ],
        [16, 24, 8],
    )
    inputs, outputs = ["T1c", "T1", "T2", "FLAIR"], ["Tumor core", "Whole tumor", "Enhancing tumor"]
    return config, metadata(inputs, outputs, "MR", "4 channel data at 1x1x1 mm")


def organ():
    """As spleen_ct_segmentation, but smaller, and cropped."""
    sizes = {"channels": [4, 8], "strides": [2], "norm": "batch", "num_res_units": 1}
    window = {"a_min": -57, "a_max": 164, "b_min": 0, "b_max": 1, "clip": True}
    config = configuration(
        call("monai.networks.nets.UNet", spatial_dims=3, in_channels=1, out_channels=2, **sizes),
        [
            call("Orientationd", keys="image", axcodes="RAS"),
            call("Spacingd", keys="image", pixdim="$(1.5, 1.2, 2.0)", mode="bilinear"),
            call("ScaleIntensityRanged", keys="image", **window),
            call("CropForegroundd", keys="image", source_key="image"),
            call("RandFlipd", keys="image", _disabled_=True),
        ],
        [
            call("Activationsd", keys="pred", softmax=True),
            invert(nearest=False),
            call("AsDiscreted", keys="pred", argmax=True),
        ],
        [8, 8, 8],
    )
    return config, metadata(["image"], ["background", "spleen"], "CT", "scaled to [0, 1]")


def searched(folder):
    """As pancreas_ct_dints_segmentation, whose architecture is a file of NumPy arrays."""
    config, described = organ()
    paths = np.array([[1.0, 0, 1, 0], [1, 1, 0, 0]])
    code = {"node_a": np.array([[1.0, 0], [1, 1], [1, 0]]), "a": paths, "epochs": 3}
    code["c"] = np.asfortranarray([[1, 0, 2, 0], [3, 4, 0, 0]])
    (folder / "models").mkdir(parents=True)
    torch.save(code, folder / "models" / "code.pt")
    config |= {
        "bundle_root": str(folder),
        "code": "$torch.load(@bundle_root + '/models/code.pt', weights_only=False)",
        "space": call(
            "TopologyInstance",
            arch_code=["$@code['a']", "$@code['c']"],
            channel_mul=0.125,
            num_blocks=2,
            num_depths=2,
            device="$torch.device('cpu')",
        ),
        "network_def": call(
            "DiNTS",
            dints_space="@space",
            in_channels=1,
            num_classes=2,
            node_a="$torch.from_numpy(@code['node_a'])",
        ),
        "window": [16, 16, 16],
    }
    return config, described


def computed(folder):
    """With the expressions of the whole-body and pediatric bundles, and the latter's metadata."""
    config, described = organ()
    steps = config["preprocessing"]["transforms"]
    steps[2]["pixdim"] = "$[3.0] * 3 if @options#coarse else [1.5, 1.2, 2.0]"
    config["network_def"]["spatial_dims"] = "$len(@window)"
    config["preprocessing"]["transforms"] = "$@first + @rest"
    config["handlers"][0]["load_path"] = "$@bundle_root + '/models/' + @file"
    other = call("ScaleIntensityd", keys="label", allow_missing_keys=True)
    config |= {
        "options": {"coarse": False},
        "file": "$'coarse.pt' if @options#coarse else 'model.pt'",
        "first": [other, *steps[:3]],
        "rest": [*steps[3:], other, call("CastToTyped", keys="image", dtype="$torch.float32")],
    }
    outputs = described["network_data_format"]["outputs"]["pred"]
    outputs["label_def"] = outputs.pop("channel_def")
    return config, described


def largest(folder):
    """As prostate_mri_anatomy, which keeps the largest part of each label."""
    config, described = organ()
    config["postprocessing"]["transforms"][:3] = [
        call("AsDiscreted", keys="pred", argmax=True),
        call("KeepLargestConnectedComponentd", keys="pred", applied_labels=[1], connectivity=1),
        invert(nearest=True),
    ]
    return config, described


def clicked(folder):
    """As spleen_deepedit_annotation, with an input for the clicks on each label."""
    config, described = organ()
    config["labels"] = {"spleen": 1, "background": 0}
    config["network_def"]["in_channels"] = "$len(@labels) + 1"
    config["inferer"] = call("SimpleInferer")
    config["preprocessing"]["transforms"][4:] = [
        call("AddGuidanceFromPointsDeepEditd", ref_image="image", label_names="@labels"),
        call("Resized", keys="image", spatial_size=[12, 16, 8], mode="area"),
        call("AddGuidanceSignalDeepEditd", keys="image"),
    ]
    return config, described


def phases(stacking):
    """As renalStructures_CECT_segmentation, which reads its channels from files of their own."""
    keys = ["vein", "artery"]
    config = configuration(
        call("UNet", spatial_dims=3, in_channels=2, out_channels=3, channels=[4, 8], strides=[2]),
        [
            call("Orientationd", keys=keys, axcodes="LPS"),
            call("Spacingd", keys=keys, pixdim=[1.3, 1.3, 1.3]),
            stacking,
            call("ScaleIntensityRanged", keys="image", a_min=-100, a_max=100, b_min=-1, b_max=1),
        ],
        [
            invert(nearest=False) | {"orig_keys": "vein"},
            call("Activationsd", keys="pred", sigmoid=True),
            call("AsDiscreted", keys="pred", threshold=0.5),
        ],
        [8, 8, 8],
    )
    config["preprocessing"]["transforms"][0]["keys"] = keys
    return config, metadata(["image"], ["background", "ureter", "neoplasm"], "CT", "")


def ct_file(path, stored_as="LPS", seed=0):
    hu = np.full((24, 30, 28), -1000, np.int16)
    hu[3:19, 6:27, 2:22] = np.random.default_rng(seed).normal(50, 80, (16, 21, 20))
    sitk.WriteImage(sitk.DICOMOrient(sitk.GetImageFromArray(hu), stored_as), path)
    return path


def metadata(inputs, outputs, modality, words):
    return {
        "image_classes": words,
        "network_data_format": {
            "inputs": {"image": {"modality": modality, "channel_def": dict(enumerate(inputs))}},
            "outputs": {"pred": {"channel_def": dict(enumerate(outputs))}},
        },
    }


def opened(path, protocol, **changes):
    settings = segmenter_settings("monai", "smallest_share=0", "review_above=1")
    return MonaiBundleSegmenter.from_settings(
        replace(settings, path=str(path), **changes), protocol
    )


def write_bundle(folder, config, described, ending="json"):
    for part in ("configs", "models"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    dump = json.dumps if ending == "json" else yaml.safe_dump
    (folder / "configs" / f"inference.{ending}").write_text(dump(config))
    (folder / "configs" / "metadata.json").write_text(json.dumps(described))
    torch.manual_seed(0)
    weights = ConfigParser(config).get_parsed_content("network_def").state_dict()
    # Centred, so that a random network predicts every label.
    if (last := weights.get("conv_final.2.conv.weight")) is not None:
        last.copy_(4 * (last - last.mean(dim=1, keepdim=True)))
    torch.save(weights if ending == "json" else {"model": weights}, folder / "models" / "model.pt")
    return folder


def monais_mask(folder, files):
    """What MONAI writes when it evaluates the bundle's own configuration."""
    monais_output(folder, {"image": files if len(files) > 1 else files[0]})
    return sitk.GetArrayFromImage(sitk.ReadImage(next(folder.glob("*_seg.nii.gz"))))


def monais_output(folder, files):
    parser = ConfigParser()
    parser.read_config(str(next(folder.glob("configs/inference.*"))))
    parser["bundle_root"] = str(folder)
    # The BraTS bundle has no spatial step to invert, and MONAI 1.6 would instead undo the
    # normalisation of the image on the probabilities, which labels every voxel 4.
    if "NormalizeIntensityd" in str(parser["preprocessing"]):
        parser["postprocessing#transforms#1#_disabled_"] = True
    network, before, inferer, after = (
        parser.get_parsed_content(name)
        for name in ("network", "preprocessing", "inferer", "postprocessing")
    )
    weights = torch.load(folder / "models" / "model.pt")
    network.load_state_dict(weights.get("model", weights))
    case = before(files)
    with torch.no_grad():
        case["pred"] = inferer(case["image"][None], network.eval())[0]
    return after(case)["pred"]


@pytest.mark.parametrize(("stored_as", "threshold"), [("LPS", 0.5), ("RAS", 0.6)])
def test_a_brats_bundle_gives_monais_own_mask_after_saving(tmp_path, stored_as, threshold):
    folder = write_bundle(tmp_path / "bundle", *brats(threshold))
    files, scan, _ = study(tmp_path, 0, stored_as)
    expected = monais_mask(folder, [files[name] for name in ("t1c", "t1", "t2", "flair")])
    assert set(np.unique(expected)) == {0, 1, 2, 4}

    loaded = reloaded(opened(folder, GLIOMA), saved := tmp_path / "saved")
    assert {path.suffix for path in saved.iterdir()} == {".json", ".safetensors"}
    assert tmp_path.name not in (saved / "monai_bundle.json").read_text()
    assert np.array_equal(labels_of(loaded, scan), expected)


@pytest.mark.parametrize("stored_as", ["LPS", "PIR"])
def test_a_ct_bundle_is_followed_through_orientation_spacing_and_cropping(tmp_path, stored_as):
    folder = write_bundle(tmp_path / "bundle", *organ(), ending="yaml")
    expected = monais_mask(folder, [ct_file(tmp_path / "ct.nii", stored_as)])
    assert 0.02 < expected.mean() < 0.3

    scan = scan_of({"ct": tmp_path / "ct.nii"}, ORGAN)
    found = opened(folder, ORGAN).segment(scan, "cpu")
    assert np.array_equal(sitk.GetArrayFromImage(found.mask), expected)
    assert found.warnings == ()


@pytest.mark.parametrize("form", [searched, computed, largest, clicked])
def test_each_form_in_the_model_zoo_gives_monais_own_mask_after_saving(tmp_path, form, capsys):
    folder = write_bundle(tmp_path / "bundle", *form(tmp_path / "bundle"))
    expected = monais_mask(folder, [ct_file(tmp_path / "ct.nii", "PIR")])
    assert 0.005 < expected.mean() < 0.9
    capsys.readouterr()
    loaded = reloaded(opened(folder, ORGAN), tmp_path / "saved")
    assert np.array_equal(labels_of(loaded, scan_of({"ct": tmp_path / "ct.nii"}, ORGAN)), expected)
    assert capsys.readouterr().out == ""


def test_one_of_several_classes_is_resampled_as_monai_does(tmp_path):
    config, _ = organ()
    config["network_def"]["out_channels"] = 4
    described = metadata(["image"], ["background", "liver", "spleen", "pancreas"], "CT", "")
    folder = write_bundle(tmp_path / "bundle", config, described)
    labels = monais_mask(folder, [ct_file(tmp_path / "ct.nii")])
    assert len(np.unique(labels)) > 2 and (labels == 2).any()
    found = opened(folder, ORGAN, outputs=("spleen:organ",))
    assert np.array_equal(
        labels_of(found, scan_of({"ct": tmp_path / "ct.nii"}, ORGAN)), labels == 2
    )


def test_files_are_stacked_in_the_bundles_order_and_the_first_region_wins(tmp_path):
    files = {n: ct_file(tmp_path / f"{n}.nii", seed=len(n)) for n in ("artery", "vein")}
    protocol = replace(ORGAN, channels=dict.fromkeys(files, "ct"), reference="artery")
    config, described = phases(call("ConcatItemsd", keys=["vein", "artery"], name="image"))
    folder = write_bundle(tmp_path / "bundle", config, described)
    _, ureter, neoplasm = monais_output(folder, files).numpy().transpose(0, 3, 2, 1) > 0
    assert (ureter & neoplasm).any() and (neoplasm & ~ureter).any()
    scan, wanted = scan_of(files, protocol), ("neoplasm:organ",)
    assert np.array_equal(labels_of(opened(folder, protocol, outputs=wanted), scan), neoplasm)

    script = "scripts.my_transforms"
    config, _ = phases(
        call(f"{script}.ConcatImages", keys_merge=["vein", "artery"], keys_out="image")
    )
    config["postprocessing"]["transforms"].append(call(f"{script}.MergeClassesd", keys="pred"))
    (path := folder / "configs" / "inference.json").write_text(json.dumps(config))
    found = labels_of(opened(folder, protocol, outputs=wanted), scan)
    assert np.array_equal(found, neoplasm & ~ureter)

    config["preprocessing"]["transforms"].insert(1, call("ScaleIntensityd", keys="vein"))
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match="ScaleIntensityd to vein before it stacks"):
        opened(folder, protocol, outputs=wanted)


@pytest.mark.parametrize(
    ("failures", "batches"), [(1, [2, 1]), (2, [2, 1, 2]), (4, [2, 1, 2, 1, 1])]
)
def test_running_out_of_gpu_memory_changes_no_mask(tmp_path, capsys, failures, batches):
    segmenter = opened(write_bundle(tmp_path / "bundle", *organ()), ORGAN)
    scan = scan_of({"ct": ct_file(tmp_path / "ct.nii")}, ORGAN)
    expected, seen = labels_of(segmenter, scan), []

    def fail(_, inputs):
        seen.append(len(inputs[0]))
        if len(seen) <= failures:
            raise torch.OutOfMemoryError

    segmenter._predictor.network.register_forward_pre_hook(fail)
    assert np.array_equal(labels_of(segmenter, scan), expected)
    assert seen[: failures + 1] == batches
    assert ("with the CPU" in "".join(capsys.readouterr())) == (failures == 4)


def test_an_architecture_file_may_hold_only_numbers(tmp_path):
    folder = write_bundle(tmp_path, *searched(tmp_path))
    for held in (Trap(tmp_path / "ran"), np.array([None])):
        torch.save({"a": held}, folder / "models" / "code.pt")
        with pytest.raises(InputError, match="could run code"):
            opened(folder, ORGAN)
    assert not (tmp_path / "ran").exists()


def test_a_bundle_sees_the_spacing_that_its_metadata_states_or_the_case_is_marked(tmp_path):
    coarse = replace(GLIOMA, spacing=2.0)
    scan = scan_of(study(tmp_path, 0)[0], coarse)
    config, described = brats()
    config["inferer"] = call("SimpleInferer")
    config["preprocessing"]["transforms"].append(call("DivisiblePadd", keys="image", k=2))
    stated = opened(write_bundle(tmp_path / "a", config, described), coarse)
    seen = []
    stated._predictor.network.register_forward_pre_hook(lambda _, x: seen.append(x[0].shape[2:]))
    assert stated.segment(scan, "cpu").warnings == ()
    assert seen == [(20, 22, 18)]
    silent = write_bundle(tmp_path / "b", config, described | {"image_classes": ""})
    assert "no voxel size" in opened(silent, coarse).segment(scan, "cpu").warnings[0]


def test_a_network_that_guesses_is_marked_for_review(tmp_path):
    folder = write_bundle(tmp_path / "bundle", *brats())
    segmenter = opened(folder, GLIOMA, review_above=0.25)
    assert "unsure" in segmenter.segment(study(tmp_path, 0)[1], "cpu").warnings[0]


def test_a_missing_sequence_is_named(tmp_path):
    scan = study(tmp_path, 0)[1]
    del scan.channels["t2"]
    segmenter = opened(write_bundle(tmp_path / "bundle", *brats()), GLIOMA)
    with pytest.raises(CaseError, match="no t2 image"):
        segmenter.segment(scan, "cpu")


def test_a_hub_name_is_fetched_without_scripts(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    folder, asked = write_bundle(tmp_path / "bundle", *brats()), []

    def download(name, allow_patterns):
        asked.append(name)
        assert all(pattern.startswith(("configs/", "models/")) for pattern in allow_patterns)
        if name != "MONAI/brats_mri_segmentation":
            raise OSError("not found")
        return str(folder)

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    by_name = opened("brats_mri_segmentation", GLIOMA)
    assert by_name.key == opened("bundle", GLIOMA).key
    with pytest.raises(InputError, match="is no folder, and lab/typo cannot be fetched"):
        opened("hf://lab/typo", GLIOMA)
    for mistyped in ("bundle/model", "runs/a/model", "/model", "run/model", "modle"):
        with pytest.raises(InputError, match=r"is no folder\. Check the path"):
            opened(mistyped, GLIOMA)
    with pytest.raises(InputError, match="not a radnet model or a MONAI bundle"):
        opened(tmp_path, GLIOMA)
    assert asked == ["MONAI/brats_mri_segmentation", "lab/typo"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"SegResNet"', '"scripts.nets.SegResNet"', "uses scripts.nets.SegResNet"),
        ('"SegResNet"', '"FlexibleUNet"', "uses FlexibleUNet"),
        ('"init_filters": 8', "\"init_filters\": \"$open('ran', 'w')\"", "computes"),
        ('"init_filters": 8', '"init_filters": {"_target_": "os.getpid"}', "as an argument"),
        ('"init_filters": 8', '"init_filters": "$len(().__class__.__mro__)"', "computes"),
        ('"init_filters": 8', '"init_filters": "$[8 for _ in @window][0]"', "computes"),
        ('"init_filters": 8', '"init_filters": "$8 // 0"', "cannot be read"),
        ('"SupervisedEvaluator"', '"scripts.Evaluator"', "uses scripts.Evaluator"),
        ('"ensure_channel_first": true', '"dtype": "$np.uint8"', "converts its images to uint8"),
        ("/model.pt", "/../configs/metadata.json", "has no models/"),
        ('"init_filters": 8', '"init_filters": 16', "do not fit"),
        ('"init_filters": 8', '"filters": 8', "cannot build"),
        ('"NormalizeIntensityd"', '"Lambdad"', "uses Lambdad"),
        ('"AsDiscreted"', '"KeepLargestConnectedComponentd"', "after the network"),
        ('"window": [16, 24, 8]', '"window": "@window"', "circular reference"),
        ("/model.pt", "/other.pt", "no models/other.pt"),
        ('"preprocessing":', '"before":', "cannot be read"),
    ],
)
def test_what_cannot_be_followed_is_refused_unrun(tmp_path, monkeypatch, old, new, message):
    monkeypatch.chdir(tmp_path)
    path = write_bundle(tmp_path, *brats()) / "configs" / "inference.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        opened(tmp_path, GLIOMA)
    assert not (tmp_path / "ran").exists()


def test_weights_with_code_and_a_saved_model_that_names_another_class_are_refused(tmp_path):
    folder = write_bundle(tmp_path / "bundle", *brats())
    reloaded(opened(folder, GLIOMA), tmp_path / "saved")
    path = tmp_path / "saved" / "monai_bundle.json"
    path.write_text(path.read_text().replace("NormalizeIntensityd", "SaveImaged"))
    with pytest.raises(InputError, match="does not run"):
        MonaiBundleSegmenter.load(path.parent, GLIOMA)
    torch.save({"model": Trap(tmp_path / "ran")}, folder / "models" / "model.pt")
    with pytest.raises(InputError, match="could run code"):
        opened(folder, GLIOMA)
    assert not (tmp_path / "ran").exists()


def test_published_names_are_understood():
    assert match_channels(["FLAIR", "T1w", "t1gd", "T2w"], GLIOMA) == ("flair", "t1", "t1c", "t2")
    assert match_channels(["t1c", "t1n", "t2f", "t2w"], GLIOMA) == ("t1c", "t1", "flair", "t2")
    assert match_outputs(["NCR/NET", "ED", "ET"], GLIOMA) == ("necrosis", "oedema", "enhancing")
    assert match_outputs(["kidney", "cyst"], ORGAN, ["organ", None]) == ("organ", None)


def test_the_wanted_outputs_of_many_are_named():
    names = ["liver", "Left Kidney", "right_kidney"]
    given = segmenter_settings("monai", "outputs=[*_kidney:organ]").outputs
    assert match_outputs(names, ORGAN, given) == (None, "organ", "organ")
    for given, message in (
        (["kidney:organ"], "names no output"),
        (["liver:tumour"], "is no tissue"),
        (["*:organ", "liver:tumour"], "an earlier entry has"),
    ):
        with pytest.raises(InputError, match=message):
            match_outputs(names, ORGAN, given)


@pytest.mark.parametrize(
    ("match", "names", "protocol"),
    [
        (match_channels, ["T1", "T1", "T2"], GLIOMA),
        (match_channels, ["MRI"], GLIOMA),
        (match_channels, ["MRI"], ORGAN),
        (match_channels, ["CT", "SUV"], ORGAN),
        (match_outputs, ["whole tumour"], GLIOMA),
        (match_outputs, ["kidney", "cyst"], ORGAN),
    ],
)
def test_names_that_leave_a_doubt_are_refused(match, names, protocol):
    with pytest.raises(InputError, match=r"in segmenter\.(channels|outputs)"):
        match(names, protocol)
