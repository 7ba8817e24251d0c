"""NIfTI files. ITK's reader turns NaN and a missing end into zeros, so nibabel reads them."""

import gzip
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.errors import CaseError
from radnet.imaging.checks import Check
from radnet.imaging.formats.source_files import is_data_of_pair, nifti_files
from radnet.imaging.grid import Grid, checked_grid
from radnet.imaging.limits import MAX_COMPRESSION, limit_voxels_read
from radnet.imaging.volume import OWN_LABELS, Volume, chosen_volume, refuse_colour

MAX_FORM_DISAGREEMENT_MM = 1.0

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Three components that are rounded to two decimals can be this much too long.
_QUATERNION_ROUNDING = 0.01
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


def read_nifti(path: Path, channel: str, choice: str | None, default: str | None) -> Volume:
    header_file, data_file = nifti_files(path)
    header = _header(header_file)
    stated_shape = header.get_data_shape()
    shape = (*stated_shape, 1, 1)[: max(3, len(stated_shape))]
    stored_type = header.get_data_dtype()
    byte_vectors = stored_type == np.uint8 and shape[3:] in ((1, 3), (1, 4)) and choice is None
    if stored_type.kind not in "iuf" or byte_vectors:
        refuse_colour(path.name)
    limit_voxels_read(path.name, shape)
    volumes = math.prod(shape[3:])
    index, notes = chosen_volume(path.name, volumes, choice, default)
    notes += _repair_qform(path.name, header)
    affine, checks = _geometry(path.name, header, shape[:3], channel)
    grid, repairs = checked_grid(path.name, shape[:3], affine)
    # Prefer the stated voxel sizes, since the lengths of float32 axes have rounding errors.
    stated = tuple(header["pixdim"][1:4].tolist())
    if np.allclose(stated, grid.spacing, rtol=1e-5):
        grid = replace(grid, spacing=stated)
    stored = _stored_values(data_file, header).reshape((*shape[:3], volumes), order="F")
    own = header["descrip"].item() == OWN_LABELS.encode()
    slope, intercept = header.get_slope_inter()
    array = _scaled(stored[..., index].T, slope or 1.0, intercept or 0.0)
    return Volume(array, grid, notes + repairs, checks, volumes=volumes, own_labels=own)


def _header(path: Path) -> Any:
    """Read the header. `nibabel.load` would pick a pair's other file and decode the qform."""
    import nibabel

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        block = file.read(nibabel.Nifti2Header.sizeof_hdr)
    kinds: tuple[Any, ...] = (nibabel.Nifti1Header, nibabel.Nifti2Header)
    for kind in kinds:
        if kind.may_contain_header(block):
            _require_voxel_size(path.name, kind(block[: kind.sizeof_hdr], check=False))
            return kind(block[: kind.sizeof_hdr])
    analyze: Any = nibabel.AnalyzeHeader
    if analyze.may_contain_header(block):
        raise CaseError(
            f"{path.name} is an Analyze file, which does not say which side is left. "
            "Convert the original images to NIfTI."
        )
    raise EOFError


def _require_voxel_size(name: str, header: Any) -> None:
    """Refuse a voxel size of 0, which nibabel would silently replace with 1 mm."""
    lacking = (header["pixdim"][1:4] == 0) & (header["dim"][1:4] > 1)
    if lacking.any() and header["qform_code"] and not header["sform_code"]:
        raise CaseError(f"{name} gives a voxel size of 0. Convert it again from DICOM.")


def _stored_values(path: Path, header: Any) -> NDArray[Any]:
    length = math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
    compressed = path.suffix.lower() == ".gz"
    if length > path.stat().st_size * (MAX_COMPRESSION if compressed else 1):
        raise EOFError
    with (gzip.open if compressed else open)(path, "rb") as file:
        # Some writers leave the offset at 0, where a single file has its header.
        earliest = 0 if is_data_of_pair(path) else header.single_vox_offset
        file.seek(max(header.get_data_offset(), earliest))
        data = file.read(length)
        # Only at the end of the stream does gzip test its checksum.
        file.read(1 << 16)
    if len(data) < length:
        raise EOFError
    return np.frombuffer(data, header.get_data_dtype())


def _scaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    if (slope, intercept) == (1, 0):
        return stored.astype(stored.dtype.newbyteorder("="))
    result = np.empty(stored.shape, np.float32)
    for plane, values in zip(result, stored, strict=True):
        plane[:] = values * np.float64(slope) + intercept
    return result


def _repair_qform(name: str, header: Any) -> list[str]:
    """Give a rounded quaternion the length 1, as NIfTI's own library does. nibabel refuses it."""
    keys = ("quatern_b", "quatern_c", "quatern_d")
    quaternion = np.array([header[key] for key in keys], np.float64)
    length = float(np.linalg.norm(quaternion))
    if not header["qform_code"] or length <= 1:
        return []
    if length <= 1 + _QUATERNION_ROUNDING:
        for key, value in zip(keys, quaternion / length, strict=True):
            header[key] = value
        return ["the qform's quaternion was off by rounding; repaired"] * (length > 1 + 1e-6)
    if not header["sform_code"]:
        raise CaseError(
            f"{name} has no sform, and its qform is not a rotation (the quaternion's length is "
            f"{length:.3g}, not 1). Convert it again from DICOM."
        )
    header["qform_code"] = 0
    return ["the qform is not a rotation, so only the sform was read"]


def _geometry(
    name: str, header: Any, size: tuple[int, ...], channel: str
) -> tuple[FloatArray, list[Check]]:
    """The sform where there is one, as most tools read it, and else the qform."""
    to_mm = np.diag([*[_MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1.0])
    coded = (header.get_sform(coded=True), header.get_qform(coded=True))
    forms = [_RAS_TO_LPS @ to_mm @ form for form, code in coded if code]
    if not forms:
        finding = (
            "has neither a qform nor an sform, so left and right are a guess. "
            "Convert it again from DICOM."
        )
        guess = to_mm @ np.diag([*header["pixdim"][1:4], 1.0])
        return guess, [Check.failed("orientation_stated", channel, finding)]
    if len(forms) == 1:
        return forms[0], []
    sform, qform = (checked_grid(name, size, form)[0] for form in forms)
    if np.linalg.det(sform.axes) * np.linalg.det(qform.axes) < 0:
        raise CaseError(
            f"{name} has an sform and a qform that are mirror images, so left and right are "
            "unknown. Convert it again from DICOM, or copy the right form over the other."
        )
    # A qform cannot hold shear, so there the two always differ.
    return forms[0], [] if sform.sheared else _agreement(sform, qform, channel)


def _agreement(sform: Grid, qform: Grid, channel: str) -> list[Check]:
    apart = float(np.linalg.norm(sform.corners() - qform.corners(), axis=1).max())
    finding = (
        f"has an sform and a qform up to {apart:.1f} mm apart. radnet used the sform; "
        "see that the other images and the mask line up with it."
    )
    check = Check.at_most("form_disagreement", channel, apart, MAX_FORM_DISAGREEMENT_MM, finding)
    return [] if check.passed else [check]
