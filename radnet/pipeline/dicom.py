"""Masks as DICOM SEG files: the one output that carries its source's identifiers."""

from collections.abc import Mapping
from pathlib import Path

from radnet import imaging
from radnet.cohort.protocol import Protocol
from radnet.execution.console import console
from radnet.execution.runner import Runner
from radnet.files import file_stem
from radnet.pipeline.stages import MaskedScan


def write_segs(
    folder: Path, runner: Runner, masks: Mapping[str, MaskedScan], protocol: Protocol
) -> None:
    """Write a DICOM SEG for each case from DICOM. The others get a note."""
    (folder / "dicom").mkdir()

    def write(masked: MaskedScan, _: object) -> None:
        case = masked.prepared.case
        own, path = (
            protocol.keeping(case.images),
            folder / "dicom" / f"{file_stem(case.case_id)}.dcm",
        )
        source = case.images[own.reference]
        imaging.write_dicom_seg(masked.load()[1], source, own, path, automatic=masked.automatic)

    auxiliary = runner.auxiliary()
    auxiliary.each("Writing DICOM SEG files", write, masks)
    for case_id, reason in auxiliary.failed.items():
        runner.notes[case_id].append(f"no DICOM SEG was written: {reason}")
    if auxiliary.failed:
        console.print(f"{len(auxiliary.failed)} cases have no DICOM SEG. Their notes say why.")
