"""DICOM folders: image series, PET's SUV, and RTSTRUCT and SEG masks."""

import sys
from importlib import import_module


def _import_gdcm() -> None:
    """pydicom imports gdcm, which crashes if it can import a user's own folder called dl."""
    own = sys.modules.pop("dl", None)
    sys.modules["dl"] = None  # type: ignore[assignment]
    try:
        import_module("gdcm")
    finally:
        del sys.modules["dl"]
        if own:
            sys.modules["dl"] = own


_import_gdcm()
