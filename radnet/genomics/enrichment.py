"""Gene sets, and whether a set's genes lie towards one end of the ranking."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from annotated_types import Ge
from scipy import special

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.genomics.matrix_file import open_text
from radnet.genomics.notes import AnalysisNotes
from radnet.text import first_names

GeneSets = Mapping[str, frozenset[str]]
# gseapy holds every set's running score as a list, which is a megabyte for each.
_SETS_AT_ONCE = 250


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


def set_positions(
    sets: GeneSets, genes: pd.Index, smallest: int, largest: int, notes: AnalysisNotes
) -> dict[str, IntArray]:
    """The positions in `genes` of each set's genes, for the sets within the size limits."""
    place = {gene.upper(): at for at, gene in enumerate(genes)}
    found = {name: sorted(place[g] for g in sets[name] if g in place) for name in sorted(sets)}
    listed = frozenset().union(*sets.values())
    present = len(listed & place.keys())
    if not present:
        raise InputError(
            f"No gene of the gene sets is in the matrix. They have {first_names(sorted(listed))}, "
            f"and it has {first_names(genes)}. Give the matrix a column of the same kind of names."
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
    notes.leave_out("gene set", (name for name in found if name not in tested), reason, False)
    if 2 * present < len(listed):
        notes.warnings.append(
            f"The matrix has only {present:,} of the gene sets' {len(listed):,} genes, so each set "
            "is tested on a small part of its genes."
        )
    return tested


@dataclass(frozen=True)
class GseaSettings:
    permutations: Annotated[int, Ge(100)]
    min_size: Annotated[int, Ge(2)]
    max_size: Annotated[int, Ge(2)]


def running_sum(ranking: FloatArray, hits: IntArray) -> FloatArray:
    """GSEA's running score: up by a member's share of the set's |t|, down evenly at other genes."""
    steps = np.full(len(ranking), -1 / (len(ranking) - len(hits)))
    steps[hits] = abs(ranking[hits]) / abs(ranking[hits]).sum()
    return steps.cumsum()


def preranked(
    ranking: pd.Series, sets: Mapping[str, IntArray], permutations: int, seed: int
) -> pd.DataFrame:
    """GSEA of a descending `ranking`, for sets given as positions, with fgsea's multilevel p."""
    import gseapy

    # With sets in a dict, gseapy downloads nothing. It rewrites some gene names, but not these.
    genes, names, rows = np.array([f"G{at}" for at in range(len(ranking))]), list(sets), {}
    for start in range(0, len(names), _SETS_AT_ONCE):
        found = gseapy.prerank(
            pd.Series(ranking.to_numpy(), genes),
            {name: genes[sets[name]].tolist() for name in names[start : start + _SETS_AT_ONCE]},
            method="multilevel",
            min_size=1,
            max_size=len(ranking),
            permutation_num=permutations,
            ascending=None,
            no_plot=True,
            seed=seed,
            threads=1,
        )
        for name, one in found.results.items():
            places = [int(gene[1:]) for gene in one["lead_genes"].split(";") if gene]
            leading = ";".join(ranking.index[places])
            rows[name] = (len(sets[name]), one["es"], one["nes"], one["pval"], leading)
    columns = ["genes", "es", "nes", "p", "leading_edge"]
    return pd.DataFrame([rows[name] for name in names], names, columns)


def camera(
    t: FloatArray, p: FloatArray, residuals: FloatArray, degrees: int, sets: Mapping[str, IntArray]
) -> pd.DataFrame:
    """limma's CAMERA (Wu and Smyth 2012), with each set's correlation measured from residuals.

    It is a t test of the set's z values against the other genes', in which the variance of the
    set's mean is multiplied by 1 + (m - 1) r, for m genes of mean correlation r.
    """
    z = -np.sign(t) * special.ndtri(np.maximum(p / 2, np.finfo(float).tiny))
    lengths = np.maximum(np.linalg.norm(residuals, axis=1), np.finfo(float).eps)
    rows, count = {}, len(z)
    for name, hits in sets.items():
        inside, outside = len(hits), count - len(hits)
        inflation = inside * ((residuals[hits] / lengths[hits, None]).mean(axis=0) ** 2).sum()
        gap = (z[hits].mean() - z.mean()) * count / outside
        pooled = (count * z.var() - gap**2 * inside * outside / count) / (count - 2)
        statistic = gap / np.sqrt(pooled * (max(inflation, 1) / inside + 1 / outside))
        tail = special.stdtr(min(degrees, count - 2), -abs(statistic))
        rows[name] = ((inflation - 1) / (inside - 1), statistic, 2 * tail)
    return pd.DataFrame(rows.values(), list(rows), ["correlation", "camera_t", "camera_p"])
