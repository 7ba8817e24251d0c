"""Gene sets, from a GMT file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from radnet.arrays import IntArray
from radnet.errors import InputError
from radnet.genomics.remarks import Remarks, some
from radnet.genomics.rows import open_text

GeneSets = Mapping[str, frozenset[str]]


def read_gmt(path: Path) -> GeneSets:
    """Each set's genes, in upper case. A line is a name, a description and genes, between tabs."""
    sets: dict[str, frozenset[str]] = {}
    for line, text in enumerate(open_text(path), start=1):
        cells = [cell.strip().strip('"') for cell in text.split("\t")]
        if not any(cells) or cells[0].startswith("#"):
            continue
        # Enrichr gives each gene a weight, as in TP53,1.0.
        genes = frozenset(cell.partition(",")[0].upper() for cell in cells[2:] if cell)
        if len(cells) < 3 or not cells[0]:
            raise InputError(
                f"{path.name} line {line} is not a gene set. A line of a GMT file has a name, a "
                "description and the genes, with tabs between them."
            )
        if sets.setdefault(cells[0], genes) != genes:
            raise InputError(f"{path.name} line {line} is a second set {cells[0]!r}. Rename one.")
    if not any(sets.values()):
        raise InputError(f"{path.name} has no gene set.")
    return sets


def members(
    sets: GeneSets, genes: pd.Index, smallest: int, largest: int, remarks: Remarks
) -> dict[str, IntArray]:
    """For each set of a size to be tested, where its genes are among `genes`."""
    place = {gene.upper(): at for at, gene in enumerate(genes)}
    found = {name: sorted(place[g] for g in sets[name] if g in place) for name in sorted(sets)}
    listed = frozenset().union(*sets.values())
    present = len(listed & place.keys())
    if not present:
        raise InputError(
            f"No gene of the gene sets is in the matrix. They have {some(sorted(listed))}, and it "
            f"has {some(genes)}. Give the matrix a column of the same kind of names."
        )
    sizes = range(smallest, min(largest, len(genes) - 1) + 1)
    tested = {name: np.array(at) for name, at in found.items() if len(at) in sizes}
    if not tested:
        counts = [len(at) for at in found.values()]
        raise InputError(
            f"The gene sets have {min(counts)} to {max(counts)} genes in the matrix, and none has "
            f"{smallest} to {sizes.stop - 1}. Change gsea.min_size or gsea.max_size."
        )
    reason = f"without {smallest} to {largest} genes in the matrix"
    remarks.leave_out("gene set", (name for name in found if name not in tested), reason, False)
    if 2 * present < len(listed):
        remarks.warnings.append(
            f"The matrix has only {present:,} of the gene sets' {len(listed):,} genes, so each set "
            "is judged by a small part of it."
        )
    return tested
