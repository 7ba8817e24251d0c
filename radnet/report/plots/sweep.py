"""A sweep's figure."""

import pandas as pd
from matplotlib.figure import Figure

from radnet.report.pages import COLOURS
from radnet.report.plots import name_rows


def effects(table: pd.DataFrame, figure: Figure) -> None:
    figure.set_size_inches(8, 1.0 + 0.3 * len(table))
    axes = figure.add_subplot(xlabel="Difference in cross-validated AUC")
    axes.axvline(0, color="#999999", linewidth=0.8)
    rows = range(len(table))
    axes.hlines(rows, table["low"], table["high"], COLOURS[0])
    axes.plot(table["difference"], rows, "o", color=COLOURS[0], markersize=5)
    name_rows(axes, table["factor"] + ": " + table["level"] + " vs " + table["against"])
