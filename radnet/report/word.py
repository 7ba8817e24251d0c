"""The report's Methods, tables, figures and checklists as a Word document."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import docx
import numpy as np
import pandas as pd
from docx.document import Document
from docx.oxml import OxmlElement
from docx.shared import Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from radnet.errors import StudyWarning
from radnet.files import file_stem
from radnet.report.blocks import Heading, Note, Plot, Section, Table
from radnet.report.checklists import Checklist
from radnet.report.text import SYNTHETIC
from radnet.text import counted

NAME = "manuscript.docx"
_METHODS = ("imaging", "methods")
_RESULTS = (
    *("cohort", "segmentation", "performance", "training", "comparison", "incremental"),
    *("formula", "subgroups", "reproducibility"),
)
# A4, with room for a figure of two columns.
_PAGE_MM, _MARGIN_MM = (210, 297), 18
_LETTER_MM, _CELL_MARGINS_MM = 1.8, 5
_MOST_ROWS = 80
# What XML cannot hold, and a user's table can.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_word(
    folder: Path,
    title: str,
    sections: Mapping[str, Section],
    checklists: Sequence[Checklist],
    synthetic: bool,
    warnings: Sequence[StudyWarning],
) -> None:
    """It takes the figures that are in `folder` already."""
    manuscript = _Manuscript(folder / "figures")
    manuscript.write(title, "Title")
    if synthetic:
        manuscript.write(SYNTHETIC, "Quote")
    if warnings:
        # They may name cases and files, which must not travel with a manuscript.
        count = counted(len(warnings), "warning")
        manuscript.write(f"Before you use this text, read the {count} in report.html.", "Quote")
    manuscript.write("Methods", "Heading 1")
    for key in filter(sections.__contains__, _METHODS):
        manuscript.add(sections[key])
    manuscript.write("Results", "Heading 1")
    for key in filter(sections.__contains__, _RESULTS):
        manuscript.write(sections[key].title, "Heading 2")
        manuscript.add(sections[key])
    for checklist in checklists:
        manuscript.write(checklist.name, "Heading 1").paragraph_format.page_break_before = True
        manuscript.write(checklist.note)
        manuscript.grid(checklist.table())
    manuscript.document.save(str(folder / NAME))


class _Manuscript:
    """A document that numbers its tables and figures."""

    def __init__(self, figures: Path) -> None:
        self.document, self.figures = _empty_document(), figures
        self.counts = {"Table": 0, "Figure": 0}

    def write(self, text: str, style: str | None = None) -> Paragraph:
        return self.document.add_paragraph(_CONTROL.sub(" ", text), style)

    def add(self, section: Section) -> None:
        subject = section.title
        for block in section.blocks:
            if isinstance(block, str):
                self.write(block)
            elif isinstance(block, Heading):
                subject = f"{section.title}: {block.text}"
                self.write(block.text, "Heading 3")
            elif isinstance(block, Note):
                self.write(block.text, "Quote")
            elif isinstance(block, Plot):
                self._figure(block)
            elif isinstance(block, Table) and _belongs(block):
                self._caption(
                    "Table", block.folded or subject
                ).paragraph_format.keep_with_next = True
                self.grid(block.rows)

    def grid(self, rows: pd.DataFrame) -> None:
        """The header repeats on each page."""
        cells = [list(map(str, rows.columns)), *rows.fillna("").astype(str).to_numpy().tolist()]
        table = self.document.add_table(len(cells), rows.shape[1], "Table Grid")
        table.autofit = False
        widths = _widths(cells)
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        style = self.document.styles["Cell"].style_id
        for number, (row, texts) in enumerate(zip(table.rows, cells, strict=True)):
            row._tr.get_or_add_trPr().append(
                OxmlElement("w:cantSplit" if number else "w:tblHeader")
            )
            for cell, text, width in zip(row.cells, texts, widths, strict=True):
                cell.width, paragraph = width, cell.paragraphs[0]
                # Setting it by name would search the styles for every cell.
                paragraph._p.style = style
                paragraph.add_run(_CONTROL.sub(" ", text)).bold = not number or None
        self.write("", "Cell")

    def _figure(self, plot: Plot) -> None:
        if (path := self.figures / f"{file_stem(plot.name)}.png").exists():
            paragraph = self.write("")
            paragraph.paragraph_format.keep_with_next = True
            paragraph.add_run().add_picture(str(path))
            self._caption("Figure", plot.caption)

    def _caption(self, kind: str, text: str) -> Paragraph:
        self.counts[kind] += 1
        return self.write(f"{kind} {self.counts[kind]}. {text}", "Caption")


def _belongs(table: Table) -> bool:
    """Lists of cases stay out of a manuscript, and long tables are better taken from their CSV."""
    return len(table.rows) > 0 and "Case" not in table.rows and len(table.rows) <= _MOST_ROWS


def _widths(cells: Sequence[Sequence[str]]) -> list[Mm]:
    """Each column has room for its longest word, and they share the rest by their longest cells."""
    columns = list(zip(*cells, strict=True))
    words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    least = _CELL_MARGINS_MM + _LETTER_MM * np.array(words)
    whole = _CELL_MARGINS_MM + _LETTER_MM * np.array([max(map(len, one[1:])) for one in columns])
    wanted, room = (whole - least).clip(min=0), _PAGE_MM[0] - 2 * _MARGIN_MM
    widths = least + wanted * np.clip((room - least.sum()) / (wanted.sum() or 1), 0, 1)
    return list(map(Mm, widths * min(1, room / widths.sum())))


def _empty_document() -> Document:
    document = docx.Document()
    about = document.core_properties
    about.author, about.comments = "radnet", ""
    about.created = about.modified = datetime.now(UTC)
    page = document.sections[0]
    page.page_width, page.page_height = map(Mm, _PAGE_MM)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(_MARGIN_MM)
    styles = document.styles
    styles["Normal"].font.name, styles["Normal"].font.size = "Arial", Pt(10)
    for name in ("Title", "Heading 1", "Heading 2", "Heading 3", "Caption"):
        styles[name].font.color.rgb = RGBColor(0, 0, 0)
    styles["Title"].font.size, styles["Caption"].font.bold = Pt(18), False
    cell = styles.add_style("Cell", styles["Normal"].type)
    cell.base_style, cell.font.size = styles["Normal"], Pt(8)
    cell.paragraph_format.space_before = cell.paragraph_format.space_after = Pt(1)
    return document
