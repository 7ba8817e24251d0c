"""Derivatives: the Laplacian of a Gaussian, and the gradient's magnitude."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.features.radiomics.kernels.convolution import recursive_filter
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box, PreparedImage, grow, within

# Deriche's fit, with the constants that ITK uses: at t = |n| / sigma, a Gaussian or its second
# derivative is the sum of two terms (a cos wt + b sin wt) exp(lt). Here as a - ib, and l + iw.
_EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
_SECOND_DERIVATIVE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
# In sigmas. The response has fallen to 1e-11 there, far below single precision.
_REACH = 19


def laplacians(
    image: PreparedImage, box: Box, settings: RadiomicsSettings
) -> Iterator[FloatArray | str]:
    """sigma^2 times the Laplacian of the image smoothed by a Gaussian of sigma mm.

    The passes come in ITK's order and round to single precision after each, as ITK's do.
    Without that, a few voxels of a large region would fall into other bins.
    """
    shape, spacing = image.array.shape, np.array(image.spacing)
    for sigma in settings.sigma or ():
        needed = np.maximum(np.ceil(sigma / spacing) + 1, 4)
        if np.any(shape < needed):
            yield (
                f"the image has {shape[::-1]} voxels, and a LoG of {sigma} mm needs "
                f"{tuple(needed[::-1].astype(int).tolist())}"
            )
            continue
        outer = grow(box, np.ceil(_REACH * sigma / spacing).astype(int), shape)
        inner = within(box, outer)
        dtype = np.float32 if np.can_cast(image.array.dtype, np.float32) else np.float64
        block = np.require(image.array[outer], dtype, ["C", "W"])
        total = np.zeros([side.stop - side.start for side in box], np.float32)
        for axis in (2, 1, 0):
            coeffs = _deriche(sigma / spacing[axis], sigma**2)
            term = _filter_along(block, axis, coeffs, inner[axis])
            for other in (2, 1, 0):
                if other != axis:
                    smoothing = _deriche(sigma / spacing[other])
                    term = _filter_along(term, other, smoothing, inner[other])
            scale = 1 / spacing[axis] ** 2
            total += term if scale == 1 else term * scale
        yield total


def gradient(image: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
    """The length of the vector of central differences."""
    outer = grow(box, 1, image.array.shape)
    block = sitk.GetImageFromArray(image.array[outer])
    block.SetSpacing(image.spacing[::-1])
    magnitude = sitk.GradientMagnitude(block, settings.gradientUseSpacing)
    yield sitk.GetArrayFromImage(magnitude)[within(box, outer)]


def _filter_along(array: FloatArray, axis: int, coeffs: FloatArray, keep: slice) -> FloatArray:
    """Filter one axis. The kernel vectorises across lines, so that axis must not be contiguous."""
    order = sorted(range(3), key=lambda a: -array.strides[a])
    if order[2] == axis:
        order = [order[0], axis, order[1]]
    source = np.ascontiguousarray(array.transpose(order))
    place = order.index(axis)
    shape = [keep.stop - keep.start if a == axis else array.shape[a] for a in order]
    out = np.empty(shape, np.float32)
    planes = math.prod(shape[:place])
    lines = source.reshape(planes, array.shape[axis], -1)
    recursive_filter(lines, coeffs, keep.start, out.reshape(planes, shape[place], -1))
    return out.transpose([order.index(a) for a in range(3)])


@functools.lru_cache(maxsize=256)
def _deriche(sigma: float, curvature: float | None = None) -> FloatArray:
    """The coefficients of the forward and the backward recursion, for sigma in voxels.

    The Gaussian sums to 1. With `curvature`, the second derivative instead: it sums to 0, and
    gives that value on the parabola n^2 / 2.
    """
    poles = np.exp(_EXPONENTS / sigma)
    total = (1 + poles) / (1 - poles)
    weights = _GAUSSIAN / (_GAUSSIAN @ total).real
    if curvature is not None:
        weights = _SECOND_DERIVATIVE - (_SECOND_DERIVATIVE @ total).real * weights
        weights *= curvature / (weights @ (poles * (1 + poles) / (1 - poles) ** 3)).real
    feedback = np.poly([*poles, *poles.conj()]).real
    response = (weights @ poles[:, None] ** np.arange(5)).real
    forward, backward = (np.convolve(response[lag:], feedback)[:4] for lag in (0, 1))
    return np.array([[*forward, *feedback[1:]], [*backward, *feedback[1:]]])
