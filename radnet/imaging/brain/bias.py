"""N4 bias-field correction (Tustison et al. 2010)."""

import numpy as np
import SimpleITK as sitk

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.grid import Grid, resample

# The field is smooth, so it is fitted on a coarse grid and applied at full size.
_COARSE_MM = 6.0
# A fourth level would be fine enough to flatten a large tumour too.
_ITERATIONS = [20, 20, 20]


def bias_corrected(array: FloatArray, within: BoolArray, grid: Grid) -> FloatArray:
    coarse = grid.upright(max(_COARSE_MM, *grid.spacing))
    image = coarse.image(resample(array, grid, coarse, labels=True))
    mask = coarse.image(resample(within & (array > 0), grid, coarse, labels=True))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetNumberOfThreads(1)
    n4.SetMaximumNumberOfIterations(_ITERATIONS)
    # N4's result depends on the thread count, and its inner filters obey only the global setting.
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        n4.Execute(image, mask)
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    log_field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)).astype(np.float32)
    return array / np.exp(resample(log_field, coarse, grid, extrapolate=True))
