"""Time the shipped glioma segmenter beside nnU-Net's default predictor, on one prepared study.

python -m benchmarks.segmentation_speed DATA_FOLDER [--device cuda] [--no-mirroring]
    [--whole-path MODEL_FOLDER --reference FOLDER]

nnU-Net has ONE fold, where its default ensemble has five, and random weights, on which its speed
does not depend. Its plans are those that its planner makes for BraTS: 3d_fullres, 1 mm, a patch of
128^3. On a CPU it takes many minutes. Both sides are timed from a scan in memory to a mask.

--whole-path adds PyRadiomics and ITHscore to nnU-Net's time, for the features of data=glioma, and
sets that against `radnet predict` with an empty cache. FOLDER has ITHscore; see benchmarks/ith.py.
"""

import argparse
import contextlib
import io
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
import torch

from benchmarks.ith import reference_score
from radnet.cohort.case import Source
from radnet.features.extractors import Heterogeneity, Radiomics, extractors
from radnet.imaging import prepare_scan, read_labels
from radnet.pipeline.measurement import region_masks
from radnet.segmentation.unet.segmenter import UNetSegmenter
from radnet.settings.compose import compose, parse_settings
from radnet.shipped import shipped_model

STUDY = "TCGA-02-0003"


def clock():
    """Wall and CPU seconds, the latter with finished child processes."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def timed(function, repeats=1):
    """The median wall and CPU seconds."""
    times = []
    for _ in range(repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return np.median(times, axis=0)


def show(name, seconds, radnets=None):
    wall, cpu = (f"{ratio:.1f}" for ratio in seconds / (seconds if radnets is None else radnets))
    print(f"| {name} | {seconds[0]:.2f} | {seconds[1]:.2f} | {wall} | {cpu} |", flush=True)


def nnunet_predictor(device, mirroring, patch):
    from nnunetv2.experiment_planning.experiment_planners.network_topology import (
        get_pool_and_conv_props,
    )
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    _, strides, kernels, patch, _ = get_pool_and_conv_props([1.0] * 3, [patch] * 3, 4, 999999)
    layers = {
        "n_stages": len(strides),
        "features_per_stage": [min(320, 32 * 2**stage) for stage in range(len(strides))],
        "kernel_sizes": kernels,
        "strides": strides,
        "n_conv_per_stage": 2,
        "n_conv_per_stage_decoder": 2,
        "conv_op": "torch.nn.Conv3d",
        "conv_bias": True,
        "norm_op": "torch.nn.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": list(patch),
        "spacing": [1.0] * 3,
        "normalization_schemes": ["ZScoreNormalization"] * 4,
        "use_mask_for_norm": [True] * 4,
        "architecture": {
            "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
            "arch_kwargs": layers,
            "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
        },
    }
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{kind}_kwargs"] = {"is_seg": kind == "seg", "order": order}
    plans = PlansManager(
        {
            "configurations": {"3d_fullres": configuration},
            "transpose_forward": [0, 1, 2],
            "transpose_backward": [0, 1, 2],
            "label_manager": "LabelManager",
            "foreground_intensity_properties_per_channel": {str(n): {} for n in range(4)},
        }
    )
    dataset = {
        "channel_names": dict(enumerate(("T1", "T1ce", "T2", "Flair"))),
        "labels": {"background": 0, "wt": [1, 2, 3], "tc": [2, 3], "et": [3]},
        "regions_class_order": [1, 2, 3],
    }
    chosen = plans.get_configuration("3d_fullres")
    network = nnUNetTrainer.build_network_architecture(plans, chosen, 4, 3, False)
    with contextlib.redirect_stdout(io.StringIO()):
        predictor = nnUNetPredictor(use_mirroring=mirroring, device=device, allow_tqdm=False)
    predictor.manual_initialization(
        network, plans, chosen, [network.state_dict()], dataset, "nnUNetTrainer", (0, 1, 2)
    )
    return predictor


def reference_features(settings, protocol, scan, mask, folder):
    """Two functions, which run PyRadiomics and ITHscore on every channel and region."""
    import ITHscore
    import radiomics

    radiomics.setVerbosity(logging.ERROR)
    regions = region_masks(scan, mask, protocol)
    jobs = extractors(settings.features.resolved(protocol), protocol, None)
    for name, region in regions.items():
        sitk.WriteImage(region, folder / f"{name}.nii")
    # ITHscore bins by 25, which suits the scanner's scale and not z-scores.
    for name in scan.channels:
        sitk.WriteImage(scan.unscaled(name), folder / f"{name}.nii")

    def pyradiomics():
        for job in jobs:
            if isinstance(job, Radiomics):
                job.measure(scan.channels[job.channel], regions)

    def ithscore():
        for job in jobs:
            for region in job.regions if isinstance(job, Heterogeneity) else ():
                reference_score(ITHscore, folder / f"{job.channel}.nii", folder / f"{region}.nii")

    return pyradiomics, ithscore


def radnet_predict(options, files, folder):
    """From a cold start and the files to the patient's page. The clinical values come along."""
    table = pd.read_csv(options.data / "glioma" / "cohort.csv").query("case_id == @STUDY")
    table = table.drop(columns="mask").assign(case_id="new", **files)
    table.to_csv(folder / "study.csv", index=False)
    given = {"checkpoint": options.whole_path, "input": folder / "study.csv", "out": folder / "out"}
    given |= {"cache": "none", "workers": 1, "device": options.device}
    arguments = [f"{key}={value}" for key, value in given.items()]
    subprocess.run([sys.executable, "-m", "radnet", "predict", *arguments], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-mirroring", action="store_true", help="8 times less for nnU-Net")
    parser.add_argument("--patch", type=int, default=128, help="lower only to try the script")
    parser.add_argument("--whole-path", type=Path, help="the model/ folder of a glioma run")
    parser.add_argument("--reference", help="the folder where ITHscore is installed")
    options = parser.parse_args()
    if options.reference:
        sys.path.append(options.reference)

    overrides = ["data=glioma", *["features.engine=pyradiomics"] * bool(options.whole_path)]
    settings = parse_settings("train", compose("train", overrides))
    protocol, study = settings.data.protocol(), (options.data / "glioma" / STUDY).absolute()
    files = {name: study / f"{STUDY}_{name}.nii.gz" for name in protocol.channels}
    scan = prepare_scan({name: Source(path) for name, path in files.items()}, protocol)
    volume = np.stack([sitk.GetArrayFromImage(scan.unscaled(name)) for name in scan.channels])
    device = torch.device(options.device)
    print(f"{STUDY}: {scan.grid}; {device}, {torch.get_num_threads()} threads\n")
    print("| Step | Wall, s | CPU, s | Times radnet's wall | Times radnet's CPU |")
    print("|---|---|---|---|---|")

    segmenter = UNetSegmenter.load(shipped_model("glioma") / "segmenter", protocol)
    segmenter.segment(scan, options.device)
    ours = timed(lambda: segmenter.segment(scan, options.device), repeats=3)
    show("radnet's segmenter", ours)

    with tempfile.TemporaryDirectory() as name:
        if options.whole_path:
            # First what can fail, so that nnU-Net's long run is not lost.
            # Under its own name or bytes, the study would get one network and not all three.
            for channel, path in files.items():
                files[channel] = Path(name, f"new_{channel}.nii.gz")
                sitk.WriteImage(sitk.ReadImage(path, sitk.sitkFloat32), files[channel])
            whole = timed(lambda: radnet_predict(options, files, Path(name)))
            show("`radnet predict`", whole)
            # Random weights find no tumour, so these measure the table's mask.
            mask, _ = read_labels(Source(study / f"{STUDY}_mask.nii.gz"), scan, protocol)
            steps = reference_features(settings, protocol, scan, mask, Path(name))
            rest = np.zeros(2)
            for title, step in zip(("PyRadiomics", "ITHscore"), steps, strict=True):
                show(title, seconds := timed(step), whole)
                rest += seconds

    predictor = nnunet_predictor(device, not options.no_mirroring, options.patch)

    def predict():
        predictor.predict_single_npy_array(volume, {"spacing": scan.grid.spacing[::-1]})

    # A GPU's first run chooses its kernels. On a CPU the first run is like any other.
    if on_gpu := device.type == "cuda":
        predict()
    theirs = timed(predict, repeats=3 if on_gpu else 1)
    flips = "no mirroring" if options.no_mirroring else "mirroring"
    show(f"nnU-Net, one fold, patch {options.patch}, {flips}", theirs, ours)
    if options.whole_path:
        show("nnU-Net, PyRadiomics and ITHscore", theirs + rest, whole)


if __name__ == "__main__":
    main()
