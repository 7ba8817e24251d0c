"""From the scanner's files to scans on one grid, with quality checks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radnet.imaging.checks import Check as Check
    from radnet.imaging.checks.inspection import Inspection as Inspection
    from radnet.imaging.checks.inspection import inspect_case as inspect_case
    from radnet.imaging.discovery import find_cases as find_cases
    from radnet.imaging.discovery.listing import as_table as as_table
    from radnet.imaging.formats.export import require_seg_writer as require_seg_writer
    from radnet.imaging.formats.export import write_dicom_seg as write_dicom_seg
    from radnet.imaging.formats.reading import read_image as read_image
    from radnet.imaging.formats.source_files import files_read as files_read
    from radnet.imaging.masks.labels import labels_as_drawn as labels_as_drawn
    from radnet.imaging.masks.labels import read_labels as read_labels
    from radnet.imaging.prepare import READING_VERSION as READING_VERSION
    from radnet.imaging.prepare import VERSION as VERSION
    from radnet.imaging.prepare import prepare_scan as prepare_scan
    from radnet.imaging.scan import Scan as Scan

_MODULES = {
    "Check": "checks.check",
    "find_cases": "discovery",
    "as_table": "discovery.listing",
    "require_seg_writer": "formats.export",
    "write_dicom_seg": "formats.export",
    "Inspection": "checks.inspection",
    "inspect_case": "checks.inspection",
    "read_labels": "masks.labels",
    "labels_as_drawn": "masks.labels",
    "VERSION": "prepare",
    "READING_VERSION": "prepare",
    "prepare_scan": "prepare",
    "read_image": "formats.reading",
    "Scan": "scan",
    "files_read": "formats.source_files",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that those who need only a grid do not wait for DICOM and SciPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
