"""Training nnU-Net on a cohort, in a process of its own.

nnU-Net takes its folders from the environment, prints a great deal and sets global state.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import joblib
import SimpleITK as sitk

from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import make_key
from radnet.execution.console import console, progress
from radnet.files import folder_digests, write_json
from radnet.segmentation.adapter import model_images
from radnet.segmentation.ensemble import Example, FoldWeights, training_digests
from radnet.segmentation.labels import nested_regions
from radnet.segmentation.nnunet.results import FINAL, NnUNetConfig, read_results, require_nnunet
from radnet.segmentation.settings import NnUNetSettings

DATASET = "Dataset001_radnet"
# The worker prints this once for each epoch, also for those that an earlier run finished.
EPOCH_DONE = "radnet: epoch done"
# The orientation of the working grid.
_ORIENTATION = "LPS"
# Each worker holds torch and several batches in memory. nnU-Net's own default is 12.
_MOST_WORKERS = 24


def train_folds(
    examples: Sequence[Example],
    protocol: Protocol,
    settings: NnUNetSettings,
    device: str,
    workers: int,
    scratch: Path,
) -> tuple[NnUNetConfig, list[FoldWeights]]:
    """Plan, preprocess and train every fold in `scratch`, resuming a training that was killed."""
    require_nnunet()
    raw = scratch.absolute() / "raw"
    shutil.rmtree(raw, ignore_errors=True)
    examples = _write_dataset(raw / DATASET, examples, protocol, settings.folds)
    # Named by a digest, so that a training resumes only with the same cases, masks and settings.
    work = scratch.absolute() / make_key(folder_digests(raw), replace(settings, path=None))[:16]
    _train(raw, work, settings, device, workers)

    ours = replace(
        settings,
        channels=tuple(protocol.channels),
        outputs=tuple(protocol.labels),
        orientation=_ORIENTATION,
    )
    config, _ = read_results(work / "results", protocol, ours)
    members = [
        FoldWeights(
            next(work.glob(f"results/*/*/fold_{fold}/{FINAL}")),
            training_digests(example for example in examples if example.fold != fold),
        )
        for fold in range(settings.folds)
    ]
    return config, members


def _write_dataset(
    folder: Path, examples: Sequence[Example], protocol: Protocol, folds: int
) -> list[Example]:
    """nnU-Net's raw data set, from those examples that have every channel."""
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    written = {}
    with progress("Writing scans for nnU-Net", len(examples)) as advance:
        for number, example in enumerate(examples):
            if _write_example(folder, name := f"case{number:05}", example, protocol):
                written[name] = example
            advance()
    if left_out := len(examples) - len(written):
        console.print(f"nnU-Net does not learn from {left_out} cases that lack a channel.")

    splits = [
        {
            "train": [name for name, example in written.items() if example.fold != fold],
            "val": [name for name, example in written.items() if example.fold == fold],
        }
        for fold in range(folds)
    ]
    if not all(split["train"] and split["val"] for split in splits):
        raise InputError(
            f"Each of nnU-Net's {folds} folds needs a case with a mask and every channel, and they "
            f"have {[len(split['val']) for split in splits]}. Add cases, or lower segmenter.folds."
        )
    write_json(folder / "splits_final.json", splits)
    values = list(range(1, len(protocol.labels) + 1))
    # The name of a channel chooses its normalisation.
    names = ["CT" if modality == "ct" else "zscore" for modality in protocol.channels.values()]
    description = {
        "channel_names": dict(enumerate(names)),
        "labels": {"background": 0} | {f"region{n}": values[n - 1 :] for n in values},
        "regions_class_order": values,
        "numTraining": len(written),
        "file_ending": ".mha",
        "overwrite_image_reader_writer": "SimpleITKIO",
    }
    if len(values) == 1:
        description["labels"] = {"background": 0, "lesion": 1}
    write_json(folder / "dataset.json", description)
    return list(written.values())


def _write_example(folder: Path, name: str, example: Example, protocol: Protocol) -> bool:
    scan, mask = example.load()
    try:
        images = model_images(scan, list(protocol.channels), _ORIENTATION)
    except CaseError:
        return False
    for number, image in enumerate(images):
        sitk.WriteImage(image, folder / "imagesTr" / f"{name}_{number:04}.mha")
    labels = sitk.GetArrayFromImage(scan.from_user_grid(mask))
    # nnU-Net wants labels without gaps: 1 for the outermost tissue, 2 for the next, and so on.
    depth = nested_regions(labels, protocol.written_labels).sum(axis=0, dtype="uint8")
    turned = sitk.DICOMOrient(scan.like(depth), _ORIENTATION)
    sitk.WriteImage(turned, folder / "labelsTr" / f"{name}.mha")
    return True


def _train(raw: Path, work: Path, settings: NnUNetSettings, device: str, workers: int) -> None:
    from radnet.networks.runtime import find_device

    found = find_device(device)
    if found.type == "cpu":
        console.print("nnU-Net is made for a GPU. On a CPU its default training takes weeks.")
    work.mkdir(exist_ok=True)
    # A cluster's workers may outnumber the cores here.
    workers = min(workers, joblib.cpu_count(), _MOST_WORKERS)
    # On a CPU the network needs the cores. Only without background processes is the seed obeyed.
    augmenters = workers if found.type == "cuda" and workers > 1 else 0
    job = {"device": found.type, "workers": workers, "augmenters": augmenters}
    write_json(work / "job.json", asdict(replace(settings, path=None)) | job)
    environment = {
        # Compiling needs a C compiler, which a user may lack.
        "nnUNet_compile": "false",
        # Each process that augments would otherwise start a thread for every core.
        **({"OMP_NUM_THREADS": "1"} if augmenters else {}),
        **os.environ,
        "nnUNet_n_proc_DA": str(workers),
        "nnUNet_raw": str(raw),
        "nnUNet_preprocessed": str(work / "preprocessed"),
        "nnUNet_results": str(work / "results"),
    }
    if found.type == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    elif found.index:
        # nnU-Net takes the first GPU that it sees.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = visible.split(",")[found.index] if visible else str(found.index)
        environment["CUDA_VISIBLE_DEVICES"] = chosen
    module = "radnet.segmentation.nnunet.worker"
    command = [sys.executable, "-u", "-m", module, str(work), str(os.getpid())]
    last = ""
    with (
        (work / "log.txt").open("a", buffering=1, encoding="utf-8") as log,
        progress("Training nnU-Net", settings.folds * settings.epochs) as advance,
        subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as worker,
    ):
        try:
            for line in worker.stdout or ():
                log.write(line)
                last = line.strip() or last
                if line.strip() == EPOCH_DONE:
                    advance()
        except BaseException:
            worker.kill()
            raise
    if worker.returncode:
        raise InputError(
            f"nnU-Net stopped with status {worker.returncode}: {last}\nIts log is "
            f"{work / 'log.txt'}. If memory ran out, lower segmenter.gpu_memory_gb."
        )
