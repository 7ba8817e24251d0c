"""The expression matrix: which axis has the samples, and which column names the genes."""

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
from radnet.genomics.ids import match_ids
from radnet.genomics.matrix_file import MatrixFile
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.symbols import restore_symbols
from radnet.text import counted, first_names

SampleAxis = Literal["auto", "columns", "rows"]
Duplicates = Literal["mean", "highest"]
_SYMBOL_HEADER = re.compile(r"symbol|gene.?name")
# Probes without a gene, the counters of HTSeq and STAR, and a spreadsheet's last row.
_NO_GENE = re.compile(
    r"[-?.]*|#?n/?a|null|__\w+|n_(unmapped|multimapping|nofeature|ambiguous)"
    r"|((grand )?totals?|sum|mean|average|median):?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ExpressionMatrix:
    name: str
    genes: list[str]
    samples: list[str]
    # Genes by samples.
    values: FloatArray
    # The error for each sample that cannot be used.
    errors: dict[str, str]

    def take(self, samples: Sequence[str]) -> pd.DataFrame:
        if errors := [self.errors[sample] for sample in samples if sample in self.errors]:
            raise InputError(errors[0])
        place = {sample: at for at, sample in enumerate(self.samples)}
        values = self.values[:, [place[sample] for sample in samples]]
        return pd.DataFrame(values, self.genes, list(samples), copy=False)


def orient(
    file: MatrixFile,
    ids: Sequence[str],
    known: Collection[str],
    samples_in: SampleAxis,
    notes: AnalysisNotes,
) -> ExpressionMatrix:
    """The samples are the axis that has the table's `ids`. `known` are the gene sets' symbols."""
    down = {at: len(match_ids(ids, cells)) for at, cells in file.labels.items()}
    # A column of row numbers may look like ids, so one with a header goes first.
    best = max(down, key=lambda at: (down[at], bool(file.header[at])))
    across = len(match_ids(ids, (file.header[at] for at in file.measured)))
    if samples_in == "auto" and across and down[best]:
        raise InputError(
            f"{file.name} has the table's ids in both its rows and its columns. Say which are the "
            "samples, with samples_in=columns or samples_in=rows."
        )
    in_rows = samples_in == "rows" or (samples_in == "auto" and not across)
    if not (down[best] if in_rows else across):
        raise InputError(
            f"No sample of {file.name} is in the table. Its columns are "
            f"{first_names(file.header[at] for at in file.measured)}, its rows are "
            f"{first_names(file.labels[best])}, and the table's ids are {first_names(ids)}. "
            "Give the table a sample_id column with each case's name in the matrix."
        )
    name_at = best if in_rows else _gene_column(file, known)
    if not in_rows and (match_ids(ids, [file.header[name_at]]) or not any(file.labels[name_at])):
        raise InputError(f"{file.name} has no column of gene names. Add one as its first column.")
    columns = [at for at in file.measured if at != name_at]
    header, rows = [file.header[at] for at in columns], file.labels[name_at]
    errors = {file.header[at]: file.errors[at] for at in columns if at in file.errors}
    values = file.values[:, columns]
    if in_rows and errors:
        raise InputError(next(iter(errors.values())))
    genes, samples, values = (header, rows, values.T) if in_rows else (rows, header, values)
    source = "its header" if in_rows else f"its column {file.header[name_at] or name_at + 1!r}"
    notes.methods.append(
        f"{file.name} has {len(samples):,} samples in {'rows' if in_rows else 'columns'}, and "
        f"{len(genes):,} gene names in {source}."
    )
    counts = Counter(map(fold, samples))
    errors |= {
        name: f"{file.name} has the sample {name!r} more than once. Keep one, or rename them."
        for name in samples
        if counts[fold(name)] > 1
    }
    # TCGA writes TP53|7157.
    genes = restore_symbols([re.sub(r"\|\d+$", "", name) for name in genes], known, notes)
    is_gene = np.array([not _NO_GENE.fullmatch(name) for name in genes])
    others = [name or "(no name)" for name, kept in zip(genes, is_gene, strict=True) if not kept]
    notes.leave_out("row", others, "without a gene's name", warn=False)
    genes = [name for name, kept in zip(genes, is_gene, strict=True) if kept]
    return ExpressionMatrix(
        file.name, genes, samples, values if is_gene.all() else values[is_gene], errors
    )


def _gene_column(file: MatrixFile, known: Collection[str]) -> int:
    """The column with most of the gene sets' genes, or else headed as symbols, or else of text."""

    def preference(at: int) -> tuple[int, bool, bool]:
        cells = file.labels[at]
        return (
            sum(name in known for name in {cell.upper() for cell in cells}),
            bool(_SYMBOL_HEADER.search(column_key(file.header[at]))),
            2 * sum(cell[:1].isalpha() for cell in cells) > len(cells),
        )

    return max(file.labels, key=preference)


def one_row_per_gene(
    expression: pd.DataFrame, duplicates: Duplicates, notes: AnalysisNotes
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
    notes.methods.append(
        f"Several rows named {counted(len(repeated), 'gene')} ({first_names(repeated)}). "
        f"Each got {how}."
    )
    return merged.set_axis(expression.index[first])
