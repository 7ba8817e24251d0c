"""Raw studies with a known answer, made from registered and stripped ones with SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from radnet.cohort.case import Source
from radnet.cohort.protocol import BrainSteps, Protocol

SEQUENCES = ("t1", "t1c", "t2", "flair")
TISSUES = {"oedema": (2,), "necrosis": (1,), "enhancing": (4, 3)}
TEMPLATES = Path("/usr/share/mricron/templates")


def protocol(channels, spacing=1.0, labels=None, **fields):
    """The first channel is the reference, unless there is a t1c."""
    modalities = {name: name if name in ("ct", "pet") else "mr" for name in channels}
    labels = labels or {"lesion": (1,)}
    reference = "t1c" if "t1c" in channels else channels[0]
    return Protocol(modalities, reference, spacing, labels, {"whole": tuple(labels)}, **fields)


def glioma_protocol(channels=SEQUENCES, **steps):
    return protocol(channels, labels=TISSUES, brain=BrainSteps(**steps))


def glioma_sources(folder, channels=SEQUENCES):
    return {name: Source(folder / f"{folder.name}_{name}.nii.gz") for name in channels}


def voxels(image):
    return sitk.GetArrayFromImage(sitk.ReadImage(image) if isinstance(image, Path) else image)


def like(array, image):
    result = sitk.GetImageFromArray(array)
    result.CopyInformation(image)
    return result


def dice(a, b):
    return 2 * np.sum((a != 0) & (b != 0)) / (np.count_nonzero(a) + np.count_nonzero(b))


def centre_of(image):
    return np.array(image.TransformContinuousIndexToPhysicalPoint(np.array(image.GetSize()) / 2))


def rigid_move(random, centre, degrees=15.0, mm=20.0):
    """A 4 x 4 turn about `centre` and shift, of exactly these sizes, in random directions."""
    axis, direction = (v / np.linalg.norm(v) for v in random.normal(size=(2, 3)))
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix()
    move[:3, 3] = centre - move[:3, :3] @ centre + mm * direction
    return move


def with_skull(image, sequence):
    """A stripped brain inside drawn layers of fluid, bone and scalp. It has no face or neck."""
    image = sitk.ConstantPad(image, (0, 10, 16), (0, 10, 24))
    array = voxels(image).astype(np.float32)
    brain = ndimage.binary_fill_holes(array > 0)
    hull = ndimage.gaussian_filter(brain[::2, ::2, ::2].astype(np.float32), 3) > 0.4
    depth = ndimage.zoom(ndimage.distance_transform_edt(~hull, 2), 2, order=1, output=np.float32)
    depth = depth[tuple(map(slice, array.shape))]
    fluid, scalp = {"t2": (2.0, 1.2), "flair": (0.2, 1.2)}.get(sequence, (0.3, 1.7))
    layers = np.interp(depth, (1, 3, 7, 9, 13, 15), (fluid, 0.1, 0.1, scalp, scalp, 0))
    return like(np.where(brain, array, layers * np.median(array[brain])).astype(np.float32), image)


def acquired(image, move, random, spacing=(0.9, 0.9, 5.0), bias=0.3, noise=0.0):
    """The scan of a head that has moved by `move`, with thick slices and a bias field.

    Each slice is the mean over its thickness. The field's logarithm reaches about `bias` at the
    brain's edge, and `noise` is the Rician noise's sigma over the tissue's median.
    """
    parts = np.maximum(np.round(spacing), 1).astype(int)
    size = np.ceil(np.array((220, 240, 190)) / spacing).astype(int)
    fine = np.array(spacing) / parts
    centre = move[:3, :3] @ centre_of(image) + move[:3, 3] + random.uniform(-5, 5, 3)
    back = np.linalg.inv(move)
    scan = sitk.Resample(
        sitk.Cast(image, sitk.sitkFloat32),
        (size * parts).tolist(),
        sitk.AffineTransform(back[:3, :3].ravel().tolist(), back[:3, 3].tolist()),
        sitk.sitkLinear,
        (centre - size * spacing / 2).tolist(),
        fine.tolist(),
    )
    scan = sitk.BinShrink(scan, parts.tolist())
    array = voxels(scan)
    z, y, x = np.meshgrid(
        *(np.linspace(-1.4, 1.4, n) for n in array.shape), indexing="ij", sparse=True
    )
    weights = random.normal(size=6)
    terms = (x, y, z, x * y, y * z, x * x + y * y - 1)
    array = array * np.exp(bias * sum(map(np.multiply, weights / np.linalg.norm(weights), terms)))
    if noise:
        sigma = noise * np.median(array[array > 0])
        array = np.hypot(*(random.normal(mean, sigma, array.shape) for mean in (array, 0)))
    return like(array.astype(np.float32), scan)


def distances(found, true, image):
    """How far apart two transforms put each of the image's non-zero voxels, in mm."""
    index = np.argwhere(voxels(image)[::3, ::3, ::3] > 0)[:, ::-1] * 3
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    points = index @ axes.T + image.GetOrigin()
    difference = found - true
    return np.linalg.norm(points @ difference[:3, :3].T + difference[:3, 3], axis=1)


def reformatted(image, mm=5.0):
    """No fault: thick sagittal slices, resampled back onto the image's grid, as BraTS has them."""
    factor = round(mm / image.GetSpacing()[0])
    thick = sitk.BinShrink(sitk.Cast(image, sitk.sitkFloat32), (factor, 1, 1))
    return like(voxels(sitk.Resample(thick, image)) * (voxels(image) > 0), image)


def shaken(image, random, mm=3.0):
    """Restless motion: the head is somewhere else for each phase-encoding line but the central."""
    array = voxels(image)
    frequency = np.fft.fftfreq(array.shape[1], image.GetSpacing()[1])
    shifts = random.normal(0, mm, len(frequency)) * (np.abs(frequency) > 0.01)
    lines = np.fft.fft(array, axis=1) * np.exp(-2j * np.pi * frequency * shifts)[:, None]
    return like(np.abs(np.fft.ifft(lines, axis=1)).astype(np.float32), image)


def raw_study(patient, folder, random, channels=SEQUENCES, skull=True, reference_mm=1.0):
    """Files of a study in which all but t1c have 5 mm slices and have moved, and those moves."""
    sources, moves = {}, {}
    for name, source in glioma_sources(patient, channels).items():
        image = sitk.ReadImage(source.path)
        moves[name] = np.eye(4) if name == "t1c" else rigid_move(random, centre_of(image))
        spacing = (1.0, 1.0, reference_mm) if name == "t1c" else (0.9, 0.9, 5.0)
        image = with_skull(image, name) if skull else image
        scan = acquired(image, moves[name], random, spacing, noise=0.04 * skull)
        sources[name] = Source(folder / f"{name}.nii.gz")
        sitk.WriteImage(sitk.Cast(scan, sitk.sitkInt16), sources[name].path)
    return sources, moves


def saved(image, path):
    sitk.WriteImage(image, path)
    return Source(path)


def failed(scan):
    """The names of the checks that a scan, or an inspection, has not passed."""
    return {check.name for check in scan.checks if not check.passed}
