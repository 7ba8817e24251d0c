"""radnet's Dice, HD95 and surface Dice against MONAI's, in CPU seconds.

    python -m benchmarks.mask_scores DATA

Each real mask is scored against a perturbed copy of itself. Each side runs in a new process, so
that its import counts: masks are scored in worker processes, which otherwise never load torch.
"""

import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from radnet.imaging.grid import bounding_box
from radnet.segmentation.perturb import perturb
from radnet.segmentation.scores import mask_scores

CASES = {"lung_nodule": 200, "glioma": 20}


def monai_scores(found, reference, protocol):
    """MONAI's scores at their fastest: on the masks' bounding box, with one set of distances."""
    import torch
    from monai.metrics import compute_dice
    from monai.metrics.utils import get_edge_surface_distance

    arrays = [sitk.GetArrayViewFromImage(image) for image in (found, reference)]
    box, spacing = bounding_box(np.logical_or(*arrays)), reference.GetSpacing()[::-1]
    scores = []
    for region in protocol.regions:
        labels = protocol.region_labels(region)
        pair = [torch.from_numpy(np.isin(array[box], labels, kind="sort")) for array in arrays]
        if not all(one.any() for one in pair):
            scores += [np.nan] * 3
            continue
        _, distances, _ = get_edge_surface_distance(*pair, spacing=spacing, symmetric=True)
        scores += [
            compute_dice(*(one[None, None] for one in pair)).item(),
            max(one_way.quantile(0.95).item() for one_way in distances),
            (torch.cat(distances) <= 2 + 1e-5).float().mean().item(),
        ]
    return scores


def radnet_scores(found, reference, protocol):
    return list(mask_scores(found, reference, protocol).values())


def timed(score, pairs, protocol):
    """The seconds of the import, those of all cases, and the scores."""
    start = time.process_time()
    score(*pairs[0], protocol)
    first = time.process_time()
    scores = [score(*pair, protocol) for pair in pairs]
    seconds = time.process_time() - first
    return max(0, first - start - seconds / len(pairs)), seconds, np.array(scores)


def main(data):
    from radnet.settings.compose import compose, parse_settings

    print("| Masks | Scores | Import, s | Each case, ms | In all, s |\n|---|---|---|---|---|")
    for preset, count in CASES.items():
        protocol = parse_settings("train", compose("train", [f"data={preset}"])).data.protocol()
        names = pd.read_csv(data / preset / "cohort.csv")["mask"][:count]
        masks = [sitk.ReadImage(data / preset / name, sitk.sitkUInt8) for name in names]
        pairs = [(perturb(mask, protocol.written_labels, 1.0, 0), mask) for mask in masks]
        results = []
        for side, score in {"radnet": radnet_scores, "MONAI": monai_scores}.items():
            with multiprocessing.get_context("spawn").Pool(1) as process:
                importing, seconds, scores = process.apply(timed, (score, pairs, protocol))
            results.append(scores)
            each, total = 1000 * seconds / count, importing + seconds
            print(f"| {count} {preset} | {side} | {importing:.1f} | {each:.1f} | {total:.1f} |")
        print(f"Largest difference: {np.nanmax(np.abs(np.subtract(*results))):.1g}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
