"""Whether a CT series is in Hounsfield units."""

from collections.abc import Sequence

import numpy as np

from radnet.arrays import FloatArray
from radnet.errors import CaseError
from radnet.imaging.dicom.headers import Frame, without_identifiers
from radnet.imaging.intensity import AIR_HU, PADDING_HU, sample_of

UNSPECIFIED = "US"


def other_unit(frame: Frame) -> str | None:
    """The RescaleType, unless it is absent or a spelling of HU."""
    unit = str(frame.get("RescaleType", "PixelValueTransformationSequence") or "").strip()
    is_hu = unit.upper() in ("", "HU", "H.U.") or unit.upper().startswith(("HOUN", "HNSF"))
    return None if is_hu else without_identifiers(unit, frame.header)


def confirm_hounsfield(frames: Sequence[Frame], array: FloatArray, name: str) -> list[str]:
    """Refuse other units, such as an iodine map's, and return notes.

    ITK, and so 3D Slicer, write every CT as unspecified. That is HU if the image shows it.
    """
    units = {unit for frame in frames if (unit := other_unit(frame))}
    if not units:
        return []
    if units != {UNSPECIFIED}:
        finding = f"has the RescaleType {min(units - {UNSPECIFIED})!r}, so its values are not HU"
    elif _has_air_at_its_hu(array):
        return ["RescaleType is unspecified; read as HU, since air is at -1000"]
    else:
        finding = "has the RescaleType US (unspecified), and no air at -1000 to show that it is HU"
    raise CaseError(
        f"{name} {finding}. Give the conventional CT series, or convert this one to NIfTI if you "
        "know that it is in HU."
    )


def _has_air_at_its_hu(array: FloatArray) -> bool:
    """Whether the darkest hundredth of the image is air, within the usual noise and clipping."""
    values = sample_of(array)
    values = values[values > PADDING_HU]
    return values.size > 0 and bool(-60 <= np.percentile(values, 1) - AIR_HU <= 25)
