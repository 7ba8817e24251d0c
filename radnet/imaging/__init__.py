"""From the scanner's files to scans on one grid, with quality checks."""

from radnet.imaging.check import Check
from radnet.imaging.discovery import find_cases
from radnet.imaging.discovery.listing import as_table
from radnet.imaging.export import require_seg_writer, write_dicom_seg
from radnet.imaging.inspection import Inspection, inspect_case
from radnet.imaging.labels import read_labels
from radnet.imaging.prepare import VERSION, prepare_scan
from radnet.imaging.reading import read_image
from radnet.imaging.scan import Scan

__all__ = [
    "VERSION",
    "Check",
    "Inspection",
    "Scan",
    "as_table",
    "find_cases",
    "inspect_case",
    "prepare_scan",
    "read_image",
    "read_labels",
    "require_seg_writer",
    "write_dicom_seg",
]
