"""What sets each habitat apart, and how stable it is."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.features.habitats.clusters import SEEDS
from radnet.features.table import HABITATS
from radnet.report.blocks import Block, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.names import word
from radnet.report.plots import performance as plots
from radnet.report.text import number, with_interval

# Each modality's unit, and its decimals.
_UNITS = {"mr": ("z-score", 2), "ct": ("HU", 0), "pet": ("SUV", 2)}


def habitats(report: ReportData) -> Iterator[Block]:
    protocol, features = report.methods.protocol, report.methods.features
    if not protocol or not features or not (fitted := features.fitted_habitats):
        return
    centres = fitted.table()
    names = [f"Habitat {n}" for n in range(1, len(centres) + 1)]
    columns = [
        one.name
        for one in report.samples.columns
        if (one.branch, one.measure, one.delta) == (HABITATS, "share", False)
    ]
    shares = report.samples.table[columns]
    yield (
        "Parts of the lesions that look alike were grouped over the training patients, without "
        "the outcome. A habitat is the same kind of tissue in every patient."
    )
    facts = {"Habitat": names, "Against the average lesion": centres["traits"]}
    for channel in fitted.channels:
        unit, digits = _UNITS[protocol.channels[channel]]
        facts[f"{word(channel)}, {unit} (texture)"] = [
            f"{mean:.{digits}f} ({texture:.{digits}f})"
            for mean, texture in centres[[f"{channel}_mean", f"{channel}_texture"]].to_numpy()
        ]
    if columns:
        facts["Cases that have it"] = [f"{count} of {len(shares)}" for count in (shares > 0).sum()]
    yield Table(pd.DataFrame(facts))
    yield Note("Texture is the median difference between neighbouring voxels, in the same unit.")
    if columns:
        yield Plot(
            "habitats",
            partial(
                plots.strips,
                dict(zip(names, map(shares.get, columns), strict=True)),
                "Share of the lesion",
            ),
            "Each dot is a case.",
        )
    yield Heading("How stable they are")
    dice = {
        f"Lowest Dice with {SEEDS} other seeds": fitted.dice_seeds,
        f"Lowest Dice without one of {len(fitted.folds)} groups of patients": fitted.dice_folds,
    }
    cells = [
        ({"Agreement": what}, name, number(value, 2))
        for what, values in dice.items()
        for name, value in zip(names, values, strict=False)
    ]
    cells += [
        (
            {"Agreement": f"ICC of its share over contours ({row.contours})"},
            name,
            with_interval(row.icc, row.low, row.high, 2),
        )
        for name, column in zip(names, columns, strict=False)
        for row in report.rows("icc", feature=column).itertuples()
    ]
    yield Table(wide(cells))
    yield Note(
        "Dice compares the habitats of the training lesions under the model's centres and under "
        "centres that were fitted again. Both measures are 1 where nothing changes."
    )
