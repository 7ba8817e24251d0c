"""Where in the lesion and its margin the CNN finds evidence for a class."""

import copy
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from captum.attr import IntegratedGradients, LayerGradCam
from torch import Tensor

from radnet.arrays import FloatArray
from radnet.explain.score import contrast
from radnet.networks.cnn import LesionCnn
from radnet.networks.runtime import find_device

_STEPS = 12
_SUPERVOXELS = 24
_LIME_SAMPLES_PER_PART = 6


def networks_on(networks: Sequence[LesionCnn], device: str) -> list[LesionCnn]:
    """Copies on the device. A model's own stay on the CPU, so that its scores do not vary."""
    return [copy.deepcopy(network).to(find_device(device)) for network in networks]


def image_maps(
    networks: Sequence[LesionCnn],
    crop: FloatArray,
    explained: int,
    channels: Sequence[str],
    methods: Sequence[str],
    seed: int,
) -> dict[tuple[str | None, str], FloatArray]:
    """Maps on the crop's grid, by channel and method, for the mean of the networks.

    A voxel is compared with the mean intensity of the training lesions, and the masks stay as
    they are. Grad-CAM looks at a layer in which the channels are already mixed, so it gives one
    map, with no channel.
    """
    first, device = networks[0], networks[0].window.centre.device
    weights = torch.tensor(contrast(first.classify.out_features, explained)).float().to(device)
    case = torch.tensor(crop[None], dtype=torch.float32, device=device)
    plain = case.clone()
    plain[:, first.images] = torch.stack([cnn.window.centre for cnn in networks]).mean(dim=0)
    inside = crop[first.visible] > 0

    def score(crops: Tensor) -> Tensor:
        return torch.stack([cnn(crops) @ weights for cnn in networks]).mean(dim=0)

    maps: dict[tuple[str | None, str], FloatArray] = {}
    by_channel = {}
    with warnings.catch_warnings(action="ignore"):
        if "gradcam" in methods:
            maps[None, "gradcam"] = np.mean(
                [_gradcam(cnn, case, weights) for cnn in networks], axis=0
            )
        if "integrated_gradients" in methods:
            found = IntegratedGradients(score).attribute(case, plain, n_steps=_STEPS)
            by_channel["integrated_gradients"] = found[0].numpy(force=True)
        if "lime" in methods:
            by_channel["lime"] = _lime(score, case, plain, first.images, inside, seed)
    for method, values in by_channel.items():
        maps |= {(channels[index], method): values[index] for index in first.images}
    return {name: (values * inside).astype(np.float32) for name, values in maps.items()}


def _gradcam(cnn: LesionCnn, case: Tensor, weights: Tensor) -> FloatArray:
    """Grad-CAM at an early block, since the last has too few voxels to localise anything."""
    from scipy import ndimage

    method = LayerGradCam(lambda crops: cnn(crops) @ weights, cnn.mapped_layer)
    if cnn.dimensions == 3:
        coarse = method.attribute(case, relu_attributions=True)[0, 0]
    else:
        sections = method.attribute(case[0].transpose(0, 1), relu_attributions=True)[:, 0]
        coarse = sections * cnn.section_weights(case)[0, :, None, None]
    # Two steps of stride 2 centre their voxel i on the crop's voxel 4i.
    steps = np.diag([1 / 4 if cnn.dimensions == 3 else 1, 1 / 4, 1 / 4])
    return ndimage.affine_transform(
        coarse.numpy(force=True), steps, 0, case.shape[2:], order=1, mode="nearest"
    )


def _lime(
    score: Callable[[Tensor], Tensor],
    case: Tensor,
    plain: Tensor,
    images: list[int],
    inside: np.ndarray,
    seed: int,
) -> FloatArray:
    """Switch each channel's supervoxels on and off at random, and fit the package's surrogate."""
    from lime.lime_base import LimeBase
    from skimage.segmentation import slic

    count = int(min(_SUPERVOXELS, max(2, inside.sum() // 8)))
    colours = np.moveaxis(case[0, images].numpy(force=True), 0, -1)
    regions = slic(colours, count, compactness=0.3, convert2lab=False, mask=inside)
    # Part 0 is what never changes: the masks, and all that the CNN does not see.
    parts = np.zeros(case.shape[1:], dtype=int)
    for order, channel in enumerate(images):
        parts[channel] = np.where(regions > 0, regions + order * regions.max(), 0)
    total = max(int(parts.max()), 1)
    switches = np.random.default_rng(seed).integers(
        0, 2, (_LIME_SAMPLES_PER_PART * total, total + 1)
    )
    switches[0] = switches[:, 0] = 1
    with torch.inference_mode():
        scores = torch.cat(
            [
                score(torch.where(rows[:, parts], case, plain))
                for rows in torch.tensor(switches > 0, device=case.device).split(32)
            ]
        )
    surrogate = LimeBase(lambda distance: np.exp(-(distance**2)), random_state=seed)
    slopes = surrogate.explain_instance_with_data(
        switches, scores.numpy(force=True)[:, None], 1 - switches.mean(axis=1), 0, total + 1, "none"
    )[1]
    # Spread over its voxels, a part's weight is comparable with integrated gradients.
    values = np.array([slope for _, slope in sorted(slopes)])
    return (values / np.bincount(parts.ravel(), minlength=total + 1).clip(min=1))[parts]
