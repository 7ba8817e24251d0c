import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from radnet.cohort.protocol import Protocol
from radnet.segmentation.scores import mask_scores

PROTOCOL = Protocol(
    {"ct": "ct"},
    "ct",
    1.0,
    {"rim": (2,), "core": (4,)},
    {"all": ("rim", "core"), "core": ("core",)},
)


def image(array, spacing=(1, 1, 1)):
    result = sitk.GetImageFromArray(array.astype(np.uint8))
    result.SetSpacing(spacing)
    return result


@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_monais_on_random_blobs(seed):
    import torch
    from monai import metrics

    random = np.random.default_rng(seed)
    spacing, tolerance = random.uniform(0.5, 3, 3).tolist(), random.uniform(1, 4)
    fields = ndimage.gaussian_filter(random.standard_normal((2, 14, 19, 23)), (0.6, 2, 2, 2))
    masks = [np.array([0, 2, 4])[np.digitize(f, np.quantile(f, (0.7, 0.93)))] for f in fields]
    scores = mask_scores(*(image(mask, spacing) for mask in masks), PROTOCOL, tolerance)

    pair = [torch.tensor(np.stack([mask > 0, mask == 4])[None]) for mask in masks]
    common = {"include_background": True, "spacing": spacing[::-1]}
    expected = {
        "dice": metrics.compute_dice(*pair),
        "hd95": metrics.compute_hausdorff_distance(*pair, percentile=95, **common),
        "surface_dice": metrics.compute_surface_dice(*pair, [tolerance] * 2, **common),
    }
    assert len(scores) == 6
    for name, values in expected.items():
        ours = [scores[f"{name}_all"], scores[f"{name}_core"]]
        assert ours == pytest.approx(values[0].tolist(), rel=1e-5)


def test_a_distance_equal_to_the_tolerance_is_within_it_despite_rounded_spacing():
    first, second = np.zeros((2, 1, 4, 12))
    first[..., 2] = second[..., 7] = 2
    spacing = (float(np.float32(0.4)), 1, 1)
    scores = mask_scores(image(first, spacing), image(second, spacing), PROTOCOL)
    assert (scores["dice_all"], scores["surface_dice_all"]) == (0, 1)
    assert scores["hd95_all"] == pytest.approx(2)


def test_a_missed_region_scores_zero_and_one_that_neither_has_is_undefined():
    empty, rim = image(np.zeros((4, 4, 4))), image(np.full((4, 4, 4), 2))
    for pair in ((empty, rim), (rim, empty)):
        scores = mask_scores(*pair, PROTOCOL)
        assert (scores.pop("dice_all"), scores.pop("surface_dice_all")) == (0, 0)
        assert np.isnan(list(scores.values())).all()
    assert np.isnan(list(mask_scores(empty, empty, PROTOCOL).values())).all()


def test_masks_on_different_grids_are_refused():
    array = np.full((4, 4, 4), 2)
    with pytest.raises(ValueError, match="1 x 1 x 2 mm"):
        mask_scores(image(array), image(array, (1, 1, 2)), PROTOCOL)


def test_scores_and_segmenter_classes_do_not_import_torch():
    code = "import sys, radnet.segmentation.scores; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
