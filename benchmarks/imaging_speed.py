"""Time each step for a raw four-sequence study, beside the same steps in plain SimpleITK.

    python benchmarks/imaging_speed.py [folder of the glioma cohort]

The study is a real glioma inside a drawn skull: T1c at 1 mm, and T1, T2 and FLAIR with 5 mm
slices, each moved by 15 degrees and 20 mm, all with noise and a bias field.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk

from radnet.imaging import prepare, prepare_scan
from radnet.imaging.brain import stripping, study
from radnet.imaging.checks import quality
from tests.imaging import studies

STEPS = ("read", "strip skull", "register", "N4", "resample, z-score", "quality checks")
RADNET_STEPS = {
    "read": [(prepare, "read_channel")],
    "strip skull": [(study, "is_stripped"), (study, "predicted_mask")],
    "register": [(study, "_registered")],
    "N4": [(prepare, "bias_corrected")],
    "quality checks": [(quality, "image_checks"), (prepare, "sequence_checks")],
}


class Clock:
    """Wall and CPU seconds of each step."""

    def __init__(self):
        self.seconds = defaultdict(lambda: np.zeros(2))

    @contextmanager
    def step(self, name):
        start = np.array([time.perf_counter(), time.process_time()])
        yield
        self.seconds[name] += (time.perf_counter(), time.process_time()) - start


def with_radnet(sources):
    clock = Clock()
    with ExitStack() as stack:
        for name, functions in RADNET_STEPS.items():
            for module, function in functions:
                timed = clock.step(name)(getattr(module, function))
                stack.enter_context(mock.patch.object(module, function, timed))
        with clock.step("all"):
            scan = prepare_scan(sources, studies.glioma_protocol(n4=True))
    total = clock.seconds.pop("all")
    clock.seconds["resample, z-score"] = total - sum(clock.seconds.values())
    return clock, {name: place.transform for name, place in scan.placements.items()}


def tutorial_optimiser(method):
    """As in SimpleITK's introduction to registration."""
    method.SetMetricSamplingPercentage(0.01, seed=1)
    method.SetOptimizerAsGradientDescent(1.0, 100, 1e-6, 10)


def converging_optimiser(method):
    """The regular-step optimiser of SimpleITK's examples, with enough steps to finish."""
    method.SetMetricSamplingPercentage(0.01, seed=1)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 1e-4, 200, gradientMagnitudeTolerance=1e-8)


def registered(fixed, moving, optimiser):
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetInterpolator(sitk.sitkLinear)
    optimiser(method)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    geometry = sitk.CenteredTransformInitializerFilter.GEOMETRY
    transform = sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform(), geometry)
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed, moving)
    return transform


def matrix_of(transform):
    origin, *ends = (np.array(transform.TransformPoint(p)) for p in np.eye(4, 3, -1).tolist())
    return np.vstack([np.column_stack([*(ends - origin), origin]), (0, 0, 0, 1)])


def corrected(image, brain):
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(image, [4] * 3), sitk.Shrink(brain, [4] * 3))
    return image / sitk.Cast(sitk.Exp(n4.GetLogBiasFieldAsImage(image)), sitk.sitkFloat32)


def with_simpleitk(sources, optimiser, n4):
    """deepbet as it ships, and N4 with its defaults on a copy shrunk by 4. No quality checks."""
    clock = Clock()
    with clock.step("read"):
        images = {name: sitk.ReadImage(s.path, sitk.sitkFloat32) for name, s in sources.items()}
    fixed = images["t1c"]
    with clock.step("strip skull"):
        mask = np.asarray(stripping._network().run(str(sources["t1c"].path))[1].dataobj).T > 0
        brain = studies.like(mask.astype(np.uint8), fixed)
    matrices = {}
    for name, image in images.items():
        with clock.step("register"):
            transform = sitk.Transform() if name == "t1c" else registered(fixed, image, optimiser)
        matrices[name] = matrix_of(transform)
        with clock.step("resample, z-score"):
            image = sitk.Resample(image, fixed, transform)
        with clock.step("N4"):
            image = corrected(image, brain) if n4 else image
        with clock.step("resample, z-score"):
            array = studies.voxels(image)
            array = (array - array[mask].mean()) / array[mask].std() * mask
    return clock, matrices


def main():
    cohort = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data/glioma")
    patient = min(path for path in cohort.iterdir() if path.is_dir())
    with tempfile.TemporaryDirectory() as folder:
        sources, moves = studies.raw_study(patient, Path(folder), np.random.default_rng(0))
        start = Clock()
        with start.step("first"):
            prepare_scan(sources, studies.glioma_protocol())
        runs = {
            "radnet": with_radnet(sources),
            "SimpleITK, tutorial": with_simpleitk(sources, tutorial_optimiser, n4=True),
            "SimpleITK, converged": with_simpleitk(sources, converging_optimiser, n4=False),
        }
    # N4 is the same in both, so it is run once.
    runs["SimpleITK, converged"][0].seconds["N4"] = runs["SimpleITK, tutorial"][0].seconds["N4"]
    brain = sitk.ReadImage(studies.glioma_sources(patient)["t1c"].path)
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    print(f"{os.cpu_count()} cores, {threads} ITK threads. Seconds as wall (CPU).\n")

    def row(title, cells):
        print(f"{title:<28}" + "".join(f"{cell:>22}" for cell in cells))

    def seconds(steps):
        totals = (sum(clock.seconds[step] for step in steps) for clock, _ in runs.values())
        return ["{:.1f} ({:.1f})".format(*total) for total in totals]

    row("", runs)
    for step in STEPS:
        row(step, seconds([step]))
    row("all", seconds(STEPS))
    row("all but N4 (the default)", seconds([step for step in STEPS if step != "N4"]))
    errors = [
        [
            studies.distances(found[name], moves[name], brain).mean()
            for name in ("t1", "t2", "flair")
        ]
        for _, found in runs.values()
    ]
    row("error of T1, T2, FLAIR, mm", [" ".join(f"{e:.2f}" for e in three) for three in errors])
    first = "{:.1f} ({:.1f})".format(*start.seconds["first"])
    print(f"\nradnet's first study in a process, with imports and without N4: {first}")


if __name__ == "__main__":
    main()
