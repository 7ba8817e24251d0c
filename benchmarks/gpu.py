"""What a GPU gives radnet, on synthetic data that this script makes.

    python benchmarks/gpu.py [--device cuda:1] [--small]

It runs the demo, compares the GPU's results with the CPU's, trains a planned full-size segmenter
twice, and times a glioma beside nnU-Net's predictor. That needs the extra `nnunet`, and has one
fold with random weights. --small shrinks all of it to try the script, and its figures mean nothing.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import SimpleITK as sitk
import torch
from pytorch_lightning import Callback
from safetensors.torch import load_file
from scipy import ndimage

from radnet.cohort.case import Source
from radnet.datasets import COHORT, NEW_PATIENTS, DemoSettings
from radnet.datasets.cohort import write_demo
from radnet.execution.devices import describe, own_card
from radnet.imaging import prepare_scan
from radnet.segmentation import Example
from radnet.segmentation.unet.planning import as_overrides, plan
from radnet.segmentation.unet.segmenter import UNetSegmenter
from radnet.segmentation.unet.stored import WEIGHTS, UNetConfig, fold_weights
from radnet.segmentation.unet.training import fitting
from radnet.settings.compose import compose, parse_settings
from radnet.shipped import shipped_model

HEADS, STEPS = 4, 100
SMALL_NETWORK = [
    *("segmenter.filters=[8,16,32]", "segmenter.patch=32", "segmenter.batch_size=2"),
    *("segmenter.spacing=2.5", "segmenter.steps=40", "segmenter.network=segresnet"),
]
SMALL_DEMO = ["data.demo.patients=24", "budget=quick", "validation.folds=2", "workers=1"]


def show(measure, value, aim=""):
    print(f"| {measure} | {value} | {aim} |", flush=True)


def seconds(function, repeats):
    """The median wall time after a first run, in which a GPU chooses its kernels."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:] or times))


def dice(first, second):
    """Of two label maps: a voxel agrees if it has the same tissue in both."""
    first, second = (sitk.GetArrayFromImage(one) for one in (first, second))
    sizes = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero((first == second) & (first > 0)) / sizes if sizes else np.nan


def radnet(command, *words, **settings):
    given = [*words, *(f"{key}={value}" for key, value in settings.items())]
    subprocess.run([sys.executable, "-m", "radnet", command, *given], check=True, stdout=sys.stderr)


def demo(folder, device, small):
    run, words = folder / "demo", ["model=dnn", *[*SMALL_DEMO, *SMALL_NETWORK] * small]
    wall = seconds(lambda: radnet("train", *words, device=device, cache="none", out=run), 0)
    show("The demo, with an empty cache", f"{wall:.0f} s", "under 60 s")
    show("Its whole-tumour Dice", f"{pd.read_csv(run / 'cases.csv')['dice_wt'].mean():.3f}")
    given = {"checkpoint": run / "model", "input": run / NEW_PATIENTS / COHORT, "cache": "none"}
    outs = folder / "there", folder / "here"
    for where, out in zip((device, "cpu"), outs, strict=True):
        radnet("predict", "explain=none", "workers=1", device=where, out=out, **given)
    there, here = (pd.read_csv(out / "predictions.csv").filter(like="prob_") for out in outs)
    largest = np.abs(there - here).to_numpy().max()
    show("Its predictions against the CPU's: the largest difference", f"{largest:.4f}")
    masks = [map(sitk.ReadImage, sorted(out.glob("masks/*"))) for out in outs]
    show("Its masks against the CPU's: the lowest Dice", f"{min(map(dice, *masks)):.4f}")


def gliomas(folder, protocol):
    """The demo's heads as stripped brains in four sequences, on BraTS' 1 mm grid."""
    write_demo(folder, DemoSettings(HEADS, seed=0))
    for _, row in pd.read_csv(folder / COHORT).iterrows():
        t1c, flair, mask = (
            sitk.GetArrayFromImage(sitk.ReadImage(folder / row[name]))
            for name in ("t1c", "flair", "mask")
        )
        brain = ndimage.binary_erosion(t1c > 0, iterations=2)
        t1, t2 = np.where(mask == 4, t1c // 3, t1c), np.where(mask == 1, 2 * flair, flair)
        arrays = {"t1": t1, "t1c": t1c, "t2": t2, "flair": flair, "mask": mask}
        files = {name: folder / f"{row['case_id']}_{name}.nii" for name in arrays}
        for name, array in arrays.items():
            array = ndimage.zoom(array * brain, 2.5, order=int(name != "mask"))
            margins = np.subtract((155, 240, 240), array.shape)
            image = sitk.GetImageFromArray(np.pad(array, [(n // 2, n - n // 2) for n in margins]))
            sitk.WriteImage(image, files[name])
        scan = prepare_scan({name: Source(files[name]) for name in protocol.channels}, protocol)
        yield scan, image


class Watch(Callback):
    """Measures a training from the end of its first fifth to its last step."""

    def __init__(self, card, steps):
        self.card, self.first, self.last = card, steps // 5, steps
        self.busy, self.ended = [], threading.Event()

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.first:
            self.start = self.clock()
            if self.card:
                threading.Thread(target=self.sample, daemon=True).start()
                torch.cuda.set_sync_debug_mode("warn")
        elif trainer.global_step == self.last:
            if self.card:
                torch.cuda.set_sync_debug_mode("default")
            self.step_seconds = (self.clock() - self.start) / (self.last - self.first)
            self.ended.set()

    def sample(self):
        query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"
        command = ["nvidia-smi", *query, f"--id=GPU-{self.card.uuid}"]
        while shutil.which(command[0]) and not self.ended.wait(0.1):
            percent = subprocess.run(command, capture_output=True, text=True).stdout.strip()
            if percent.isdecimal() and not self.ended.is_set():
                self.busy.append(int(percent))

    def clock(self):
        if self.card:
            torch.cuda.synchronize(self.card.device)
        return time.perf_counter()


def training(folder, cases, settings, card):
    """Returns the trained network, as a segmenter of one fold."""
    protocol, device = settings.data.protocol(), card.device if card else "cpu"
    examples = [Example(str(n), lambda one=one: one, 1) for n, one in enumerate(cases)]
    planned = plan(settings.segmenter, examples, card and card.gigabytes)
    show("The plan for gliomas", as_overrides(planned).replace("segmenter.", ""))
    watch, run_task = Watch(card, planned.steps), fitting.run_task

    def watched(task, device, title, callbacks, **options):
        run_task(task, device, title, [*callbacks, watch], **options)

    def fit(out):
        out.mkdir()
        fitting.fit_member(out, out, examples, protocol, planned.training, 0, device)
        return load_file(out / WEIGHTS)

    with (
        mock.patch.object(fitting, "run_task", watched),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        first = fit(folder / "first")
    show("A training step", f"{1000 * watch.step_seconds:.0f} ms")
    if card:
        busy = f"{np.mean(watch.busy):.0f}%" if watch.busy else "nvidia-smi does not say"
        show("The card's use while it trains", busy, "over 70%")
        waits = sum("called a synchronizing" in str(one.message) for one in caught)
        show("Synchronisations in a step", f"{waits / (watch.last - watch.first):g}", "0")
        peak = torch.cuda.max_memory_allocated(device) / 2**30
        show("Its peak memory", f"{peak:.1f} of {card.gigabytes:.0f} GB")
    second = fit(folder / "second")
    largest = max(float((first[name] - second[name]).abs().max()) for name in first)
    show("The same seed again: the largest difference in a weight", f"{largest:g}", "0")
    config = UNetConfig(dict(protocol.channels), tuple(protocol.labels), planned)
    return UNetSegmenter(config, [fold_weights(folder / "first")], protocol)


def speed(case, trained, device, small):
    """Each is timed from a scan in memory to a mask."""
    (scan, truth), repeats = case, 0 if small else 3
    shipped = UNetSegmenter.load(shipped_model("glioma") / "segmenter", trained.protocol)
    ours = seconds(lambda: shipped.segment(scan, device), repeats)
    show("A glioma, by the shipped weights", f"{ours:.2f} s", "0.2 s")
    there, here = (shipped.segment(scan, where).mask for where in (device, "cpu"))
    show("Its Dice against the CPU's mask", f"{dice(there, here):.4f}")
    show("Its Dice against the synthetic truth", f"{dice(there, truth):.2f}")
    full = seconds(lambda: trained.segment(scan, device), repeats)
    show("A glioma, by one network of the plan", f"{full:.2f} s")
    if not find_spec("nnunetv2"):
        show("A glioma, by nnU-Net", 'not run: pip install ".[nnunet]"')
        return
    sys.path.append(str(Path(__file__).parents[1]))
    from benchmarks.segmentation_speed import nnunet_predictor

    volume = np.stack([sitk.GetArrayFromImage(scan.unscaled(name)) for name in scan.channels])
    volume = volume[:, ::5, ::5, ::5] if small else volume
    predictor = nnunet_predictor(torch.device(device), not small, 32 if small else 128)
    theirs = seconds(
        lambda: predictor.predict_single_npy_array(volume, {"spacing": (1, 1, 1)}), repeats
    )
    show("A glioma, by one network of nnU-Net", f"{theirs:.2f} s")
    show("nnU-Net's time over that of the shipped weights", f"{theirs / ours:.1f}", "2 or more")
    show("nnU-Net's time over that of the plan's network", f"{theirs / full:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--small", action="store_true")
    options, start = parser.parse_args(), time.perf_counter()
    print(f"{describe(options.device)}\ntorch {torch.__version__}. All data is synthetic.\n")
    if not (card := own_card(options.device)) and not options.small:
        sys.exit("This needs a GPU. To try the script without one, add --small.")
    print("| Measure | Result | Aim |\n|---|---|---|")
    words = ["data=glioma", "data.brain=null", "segmenter=monai"]
    words += SMALL_NETWORK if options.small else [f"segmenter.steps={STEPS}"]
    settings = parse_settings("train", compose("train", words))
    with tempfile.TemporaryDirectory() as name:
        demo(folder := Path(name), options.device, options.small)
        new, *cases = gliomas(folder / "gliomas", settings.data.protocol())
        trained = training(folder, cases, settings, card)
        speed(new, trained, card.device if card else "cpu", options.small)
    show("This script", f"{time.perf_counter() - start:.0f} s", "under 480 s")


if __name__ == "__main__":
    main()
