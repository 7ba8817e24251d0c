"""The study's figures. Each function sizes and fills an empty figure."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radnet.execution.console import progress
from radnet.files import file_stem
from radnet.report.blocks import Plot, Section
from radnet.report.pages import COLOURS, data_url
from radnet.report.text import readable, shortened

_STYLE: Any = {
    "font.size": 8,
    # Journals ask for Arial. The second has its widths, and matplotlib brings the third.
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 9,
    "lines.linewidth": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Users' names may hold dollar signs.
    "text.parse_math": False,
    "svg.hashsalt": "radnet",
    # Text stays text, which an editor can change.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 300,
}
# A journal's column widths, of 84 and 174 mm, in inches.
SINGLE, DOUBLE = 84 / 25.4, 174 / 25.4
_WIDEST_SINGLE = 4.5
# On a screen, figures are shown this much larger than in print.
_ZOOM = 1.3
GUIDE: dict[str, Any] = {"color": "#999999", "linewidth": 0.8}
UNIT = (-0.02, 1.02)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP"


class InlineFigure(Figure):
    """A notebook shows it, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return buffer.getvalue()

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """With the same fonts and resolution as the files in figures/."""
        with matplotlib.rc_context(_STYLE):
            super().savefig(*args, **kwargs)


@contextmanager
def drawn(plot: Plot, synthetic: bool) -> Iterator[Figure]:
    """The figure, with radnet's style in force for the block."""
    with matplotlib.rc_context(_STYLE):
        figure = InlineFigure(layout="constrained")
        plot.draw(figure)
        _fit_column(figure)
        if synthetic:
            figure.suptitle("Synthetic data", x=0.995, ha="right", color="#666666", fontsize=8)
        yield figure


def _fit_column(figure: Figure) -> None:
    figure.set_figwidth(SINGLE if figure.get_figwidth() <= _WIDEST_SINGLE else DOUBLE)


def plots_of(sections: Iterable[Section]) -> dict[str, Plot]:
    blocks = (block for section in sections for block in section.blocks)
    return {block.name: block for block in blocks if isinstance(block, Plot)}


def save_figures(sections: Iterable[Section], folder: Path, synthetic: bool) -> dict[str, str]:
    """Write the sections' plots into figures/, and return each one's SVG for the page."""
    pictures = {}
    if plots := plots_of(sections):
        (folder / "figures").mkdir()
        with progress("Drawing figures", len(plots)) as advance:
            for name, plot in plots.items():
                pictures[name] = _save(plot, folder / "figures", synthetic)
                advance()
    return pictures


def _save(plot: Plot, folder: Path, synthetic: bool) -> str:
    """Write an SVG, a PDF and a PNG, and return the SVG for a page."""
    stem = file_stem(plot.name)
    with drawn(plot, synthetic) as figure:
        figure.savefig(folder / f"{stem}.png", pil_kwargs={"compress_level": 3})
        # The layout is settled by now.
        figure.set_layout_engine("none")
        figure.savefig(folder / f"{stem}.svg", metadata={"Date": None})
        figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
    svg = (folder / f"{stem}.svg").read_bytes()
    zoomed = re.sub(rb'([\d.]+)(?=pt")', lambda m: b"%.1f" % (float(m[1]) * _ZOOM), svg, count=2)
    return data_url(zoomed, "svg+xml")


def panels(figure: Figure, titles: Iterable[str], height: float = 3.3) -> Iterator[Axes]:
    """Up to three across. `height` is that of a panel as wide as a single column."""
    titles = list(titles)
    across = 2 if len(titles) == 4 else min(len(titles), 3)
    down = -(-len(titles) // across)
    height -= 0.2 if across < 3 else min(0.9, height / 4)
    figure.set_size_inches(SINGLE if across == 1 else DOUBLE, height * down + 0.2)
    for index, title in enumerate(titles, start=1):
        yield figure.add_subplot(down, across, index, title=shortened(readable(title), 28))


def style(number: int) -> dict[str, Any]:
    """Lines differ by dash as well as colour, so that they can be told apart in grey."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def marker(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def legend(figure: Figure, longest: int = 40) -> None:
    """One legend under all panels."""
    entries = {
        shortened(label, longest): handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        _fit_column(figure)
        widest = max(map(len, entries)) * 0.065 + 0.55
        columns = max(1, int(figure.get_figwidth() / widest))
        figure.set_figheight(figure.get_figheight() + 0.18 * -(-len(entries) // columns))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def name_rows(axes: Axes, labels: Iterable[str]) -> None:
    """Label rows 0, 1, ... from the top."""
    labels = [shortened(label, 62) for label in labels]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
