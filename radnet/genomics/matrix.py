"""The expression matrix: which edge is the samples, and which column names the genes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading.headers import column_key, fold
from radnet.errors import InputError
from radnet.genomics.grid import Grid
from radnet.genomics.ids import match
from radnet.genomics.remarks import Remarks, counted, some
from radnet.genomics.symbols import restore

Edge = Literal["auto", "columns", "rows"]
Duplicates = Literal["mean", "highest"]
_SYMBOL_HEADER = re.compile(r"symbol|gene.?name")
# Probes without a gene, the counters of HTSeq and STAR, and a spreadsheet's last row.
_NO_GENE = re.compile(
    r"[-?.]*|#?n/?a|null|__\w+|n_(unmapped|multimapping|nofeature|ambiguous)"
    r"|((grand )?totals?|sum|mean|average|median):?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Matrix:
    name: str
    genes: list[str]
    samples: list[str]
    # Genes by samples.
    values: FloatArray
    # What is wrong with a sample that cannot be used.
    faults: dict[str, str]

    def take(self, samples: Sequence[str]) -> pd.DataFrame:
        if faults := [self.faults[sample] for sample in samples if sample in self.faults]:
            raise InputError(faults[0])
        place = {sample: at for at, sample in enumerate(self.samples)}
        values = self.values[:, [place[sample] for sample in samples]]
        return pd.DataFrame(values, self.genes, list(samples), copy=False)


def orient(
    grid: Grid, ids: Sequence[str], known: Collection[str], samples_in: Edge, remarks: Remarks
) -> Matrix:
    """The samples are the edge that has the table's `ids`. `known` are the gene sets' symbols."""
    down = {at: len(match(ids, cells)) for at, cells in grid.labels.items()}
    # A column of row numbers may look like ids, so one with a header goes first.
    best = max(down, key=lambda at: (down[at], bool(grid.header[at])))
    across = len(match(ids, (grid.header[at] for at in grid.measured)))
    if samples_in == "auto" and across and down[best]:
        raise InputError(
            f"{grid.name} has the table's ids along both edges. Say where its samples are, with "
            "samples_in=columns or samples_in=rows."
        )
    in_rows = samples_in == "rows" or (samples_in == "auto" and not across)
    if not (down[best] if in_rows else across):
        raise InputError(
            f"No sample of {grid.name} is in the table. Its columns are "
            f"{some(grid.header[at] for at in grid.measured)}, its rows are "
            f"{some(grid.labels[best])}, and the table's ids are {some(ids)}. Give the table a "
            "sample_id column with each case's name in the matrix."
        )
    naming = best if in_rows else _gene_column(grid, known)
    if not in_rows and (match(ids, [grid.header[naming]]) or not any(grid.labels[naming])):
        raise InputError(f"{grid.name} has no column of gene names. Add one as its first column.")
    columns = [at for at in grid.measured if at != naming]
    header, rows = [grid.header[at] for at in columns], grid.labels[naming]
    faults = {grid.header[at]: grid.faults[at] for at in columns if at in grid.faults}
    values = grid.values[:, columns]
    if in_rows and faults:
        raise InputError(next(iter(faults.values())))
    genes, samples, values = (header, rows, values.T) if in_rows else (rows, header, values)
    source = "its header" if in_rows else f"its column {grid.header[naming] or naming + 1!r}"
    remarks.notes.append(
        f"{grid.name} has {len(samples):,} samples in {'rows' if in_rows else 'columns'}, and "
        f"{len(genes):,} gene names in {source}."
    )
    counts = Counter(map(fold, samples))
    faults |= {
        name: f"{grid.name} has the sample {name!r} more than once. Keep one, or rename them."
        for name in samples
        if counts[fold(name)] > 1
    }
    # TCGA writes TP53|7157.
    genes = restore([re.sub(r"\|\d+$", "", name) for name in genes], known, remarks)
    real = np.array([not _NO_GENE.fullmatch(name) for name in genes])
    others = [name or "(no name)" for name, kept in zip(genes, real, strict=True) if not kept]
    remarks.leave_out("row", others, "without a gene's name", warn=False)
    genes = [name for name, kept in zip(genes, real, strict=True) if kept]
    return Matrix(grid.name, genes, samples, values if real.all() else values[real], faults)


def _gene_column(grid: Grid, known: Collection[str]) -> int:
    """The column with most of the gene sets' genes, or else headed as symbols, or else of text."""

    def merit(at: int) -> tuple[int, bool, bool]:
        cells = grid.labels[at]
        return (
            sum(name in known for name in {cell.upper() for cell in cells}),
            bool(_SYMBOL_HEADER.search(column_key(grid.header[at]))),
            2 * sum(cell[:1].isalpha() for cell in cells) > len(cells),
        )

    return max(grid.labels, key=merit)


def one_row_each(
    expression: pd.DataFrame, duplicates: Duplicates, remarks: Remarks
) -> pd.DataFrame:
    """A gene with several rows gets their mean, or the row with the highest mean."""
    keys = expression.index.str.upper()
    if keys.is_unique:
        return expression
    first = ~keys.duplicated()
    repeated = expression.index[first & keys.duplicated(keep=False)]
    if duplicates == "mean":
        merged, how = expression.groupby(keys, sort=False).mean(), "the mean of its rows"
    else:
        levels = pd.Series(expression.mean(axis=1).fillna(-np.inf).to_numpy())
        merged = expression.iloc[levels.groupby(keys, sort=False).idxmax()]
        how = "its row with the highest mean"
    remarks.notes.append(
        f"Several rows named {counted(len(repeated), 'gene')} ({some(repeated)}). Each got {how}."
    )
    return merged.set_axis(expression.index[first])
