"""What it takes to correct a mask in ITK-SNAP or 3D Slicer, and to give it back."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import pandas as pd
from PIL import ImageColor

from radnet.cohort.case import Case, Lesion
from radnet.cohort.protocol import Protocol
from radnet.cohort.table import POINT, Cohort
from radnet.files import write_csv
from radnet.imaging.formats.source_files import is_image_file
from radnet.pipeline.images import image_name
from radnet.pipeline.masks import mask_name
from radnet.pipeline.stages import PreparedScan
from radnet.report.viewer.scene import OUTLINES

TABLE = "corrections/cohort.csv"
_ITKSNAP_LABELS = "corrections/itksnap_labels.txt"
_SLICER_COLOURS = "corrections/slicer_colours.ctbl"


def write_label_files(folder: Path, protocol: Protocol) -> None:
    """The tissues' names and colours. Slicer's segments are read back by these names."""
    itksnap, slicer = ['0 0 0 0 0 0 0 "Clear Label"'], ["0 Background 0 0 0 0"]
    for tissue, value, outline in zip(protocol.labels, protocol.written_labels, cycle(OUTLINES)):
        colour = " ".join(map(str, ImageColor.getrgb(outline)))
        name = re.sub(r'[\s"]', "_", tissue)
        itksnap.append(f'{value} {colour} 1 1 1 "{name}"')
        slicer.append(f"{value} {name} {colour} 255")
    for path, lines in ((folder / _ITKSNAP_LABELS, itksnap), (folder / _SLICER_COLOURS, slicer)):
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def editor_commands(
    folder: Path, case_id: str, prepared: PreparedScan, has_mask: bool
) -> dict[str, str]:
    """By editor, the command that opens a case from within `folder`.

    There is none if the reference image is no file of its own, as in DICOM, and was not saved.
    """
    files = {name: _image_file(folder, case_id, name, prepared) for name in prepared.fingerprints}
    reference, *rest = files.values()
    if reference is None:
        return {}
    others, mask = [path for path in rest if path], mask_name(case_id)
    itksnap = ["itksnap", "-g", reference, *(["-o", *others] if others else [])]
    itksnap += [*(["-s", mask] if has_mask else []), "-l", _ITKSNAP_LABELS]
    # Slicer shows the volume that it loads last.
    code = [f"slicer.util.loadVolume({_literal(path)})" for path in (*others, reference)]
    if has_mask:
        colours = f"slicer.util.loadColorTable({_literal(_SLICER_COLOURS)}).GetID()"
        code.append(f"slicer.util.loadSegmentation({_literal(mask)}, dict(colorNodeID={colours}))")
    slicer = ["Slicer", "--python-code", "; ".join(code)]
    return {"ITK-SNAP": command_line(itksnap), "3D Slicer": command_line(slicer)}


def _literal(text: str) -> str:
    """A Python string, in the kind of quotes that passes most plainly through the shell."""
    return repr(text) if os.name == "nt" else json.dumps(text, ensure_ascii=False)


def _image_file(folder: Path, case_id: str, channel: str, prepared: PreparedScan) -> str | None:
    if (folder / (saved := image_name(case_id, channel))).exists():
        return saved
    source = prepared.case.images[channel]
    chosen = source.choice or prepared.protocol.choose.get(channel)
    return str(source.path.absolute()) if is_image_file(source.path) and not chosen else None


def command_line(words: Sequence[str], windows: bool = os.name == "nt") -> str:
    """Quoted for a POSIX shell, or for PowerShell, which also ends a string at a curly quote."""
    if not windows:
        return shlex.join(words)
    return " ".join(
        word
        if re.fullmatch(r"-*[A-Za-z][A-Za-z-]*", word)
        else "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
        for word in words
    )


def write_table(folder: Path, cohort: Cohort, lesions: dict[str, tuple[Lesion, ...]]) -> None:
    """The cohort as a table that can be given as `input`, with a column for corrected masks.

    `lesions` are those of the searched scans. Where each has a row, its point leads back to it.
    """
    rows, seen = [], Counter[str]()
    for case_id, case in cohort.cases.items():
        point = case.point
        if case_id != case.case_id:
            point = lesions[case.case_id][seen[case.case_id]].point
            seen[case.case_id] += 1
        # A reference mask scores a scan's first lesion alone.
        files = _files(case, with_mask=seen[case.case_id] <= 1)
        rows.append(files | dict(zip(POINT, point or (), strict=False)))
    table = pd.DataFrame(rows, cohort.ids)
    known = pd.DataFrame({"patient_id": cohort.patients, "site": cohort.sites})
    known = known.assign(split=cohort.splits).dropna(axis=1, how="all")
    table = pd.concat([table, known, cohort.predictors], axis=1)
    write_csv(folder / TABLE, table.loc[:, ~table.columns.duplicated()].reset_index())


def _files(case: Case, with_mask: bool) -> dict[str, str]:
    # A row that could not be read must fail again, and not pass with what is left of it.
    sources = {"corrected_mask": case.corrected_mask, **({} if case.problem else case.images)}
    sources |= {"mask": case.mask} if case.mask and with_mask else {}
    return {name: str(source.absolute()) if source else "" for name, source in sources.items()}
