"""`save_images=true`: each case's channels, registered and stripped, on the grid of its mask."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.execution.runner import Runner
from radnet.files import file_stem
from radnet.imaging.grid import Grid, resample
from radnet.imaging.intensity import background_value, fill_holes
from radnet.imaging.own_voxels import OwnVoxels
from radnet.pipeline.masks import Scans
from radnet.pipeline.stages import PreparedScan


def image_name(case_id: str, channel: str) -> str:
    return f"images/{file_stem(case_id)}/{channel}.nii.gz"


def write_images(folder: Path, runner: Runner, scans: Scans) -> list[str]:
    """Returns a warning if some could not be written. Their cases keep their other results."""

    def write(job: tuple[str, PreparedScan], _: object) -> None:
        case_id, prepared = job
        for channel, image in _on_user_grid(prepared).items():
            (path := folder / image_name(case_id, channel)).parent.mkdir(
                parents=True, exist_ok=True
            )
            sitk.WriteImage(image, path)

    writing = runner.auxiliary()
    writing.each("Writing images", write, {k: (k, scan) for k, scan in scans.items()})
    return runner.review_failures(writing, "the images could not be written")


def _on_user_grid(prepared: PreparedScan) -> dict[str, sitk.Image]:
    """From the user's files, since the working grid may be coarser, or only a box at a point."""
    scan, protocol = prepared.scan(), replace(prepared.protocol, normalise=False)
    grid, images = scan.user_grid, {}
    outside = None
    if protocol.brain and protocol.brain.strip_skull:
        brain = fill_holes(sitk.GetArrayViewFromImage(scan.channels[scan.reference]) != 0)
        moved = scan.to_user_grid(scan.like(brain.astype(np.uint8)), labels=True)
        outside = sitk.GetArrayFromImage(moved) == 0
    for channel, modality in protocol.channels.items():
        own = OwnVoxels.read(prepared.case.images[channel], channel, scan, protocol)
        voxels, fill = sitk.GetArrayFromImage(own.image), background_value(modality)
        back = np.linalg.inv(own.to_reference)
        voxels = resample(voxels.astype(np.float32), Grid.of(own.image), grid, back, fill=fill)
        if outside is not None:
            voxels[outside] = fill
        images[channel] = grid.image(voxels)
    return images
