"""Differential expression between the high and the low group, and gene set enrichment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import false_discovery_control

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import InputError
from radnet.genomics.design import (
    MedianSplit,
    PrincipalComponents,
    design_matrix,
    median_split,
    principal_components,
)
from radnet.genomics.enrichment import GeneSets, GseaSettings, camera, preranked, set_positions
from radnet.genomics.moderated import fit_genes, moderate
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.patients import MatchedCases
from radnet.text import counted, first_names

_FEWEST_GENES = 3


@dataclass(frozen=True)
class GroupComparison:
    """High against low. `expression`, `genes` and `residuals` have the same rows, by falling t."""

    patients: MatchedCases
    split: MedianSplit
    components: PrincipalComponents
    expression: pd.DataFrame
    genes: pd.DataFrame
    residuals: FloatArray
    degrees: int
    prior_degrees: float

    @property
    def ranked(self) -> pd.Series:
        """Which genes are ranked: those that vary and have a t."""
        return self.genes["t"].notna() & ~self.genes["constant"]


@dataclass(frozen=True)
class Enrichment:
    ranking: pd.Series
    # The positions of each set's genes in the ranking.
    hits: dict[str, IntArray]
    # By rising p, and then by falling size of NES.
    sets: pd.DataFrame
    permutations: int


def compare(
    patients: MatchedCases, expression: pd.DataFrame, notes: AnalysisNotes
) -> GroupComparison:
    split = median_split(patients.score)
    design = design_matrix(split.high, patients.covariates, notes)
    expression, constant = _usable(expression, design.shape[1], notes)
    values = expression.to_numpy()
    fit = fit_genes(values, design)
    found = moderate(fit)
    margin = special.stdtrit(found.degrees, 0.975) * found.error
    genes = pd.DataFrame(
        {
            "difference": fit.effect,
            "low": fit.effect - margin,
            "high": fit.effect + margin,
            "t": found.t,
            "p": found.p,
            "fdr": np.nan,
            "mean": np.nanmean(values, axis=1),
            "patients": np.isfinite(values).sum(axis=1),
            "constant": constant,
        },
        expression.index.rename("gene"),
    )
    tested = genes["p"].notna()
    if (tested & ~constant).sum() < _FEWEST_GENES:
        raise InputError(f"Fewer than {_FEWEST_GENES} genes have values in both groups.")
    genes["fdr"] = _fdr(genes["p"])
    notes.leave_out("gene", genes.index[~tested], "with too few values for a test", False)
    # Ties go by name, so that the order of the file changes nothing.
    order = np.lexsort((genes.index.str.upper(), -found.t.round(10)))
    return GroupComparison(
        patients,
        split,
        principal_components(values),
        expression.iloc[order],
        genes.iloc[order],
        fit.residuals[order],
        design.shape[0] - design.shape[1],
        found.prior_degrees,
    )


def _usable(
    expression: pd.DataFrame, terms: int, notes: AnalysisNotes
) -> tuple[pd.DataFrame, BoolArray]:
    """The genes that the model is given, and which of them are constant."""
    values = expression.to_numpy()
    observed = np.isfinite(values).sum(axis=1)
    constant = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
    kept = observed > 0
    notes.leave_out("gene", expression.index[~kept], "with no values", warn=False)
    if ((observed > terms) & ~constant).sum() < _FEWEST_GENES:
        raise InputError(f"Fewer than {_FEWEST_GENES} genes vary and have over {terms} values.")
    # If most genes are constant, limma's prior would be fitted to rounding errors.
    if 2 * (constant & (observed > terms)).sum() >= (observed > terms).sum():
        notes.leave_out("gene", expression.index[constant], "with no variance, like most genes")
        kept &= ~constant
    elif constant.any():
        notes.methods.append(
            f"Kept {counted(constant.sum(), 'constant gene')} in the model, as limma does, but "
            f"not in the ranking: {first_names(expression.index[constant])}."
        )
    if gaps := int((values.shape[1] - observed[kept]).sum()):
        notes.methods.append(
            f"The matrix lacks {counted(gaps, 'value')} ({gaps / kept.sum() / values.shape[1]:.1%})"
            ". Each gene was fitted to the patients that have it."
        )
    # Equal columns have equal weighted sums.
    sums = pd.Index(np.nansum(values * np.sqrt(np.arange(2, len(values) + 2))[:, None], axis=0))
    if sums.has_duplicates:
        copies = first_names(expression.columns[sums.duplicated(keep=False)])
        raise InputError(
            f"Some samples are copies of each other: {copies}. They would count as separate "
            "patients. Keep one of each, or correct the matrix."
        )
    return expression[kept], constant[kept]


def enrich(
    comparison: GroupComparison,
    sets: GeneSets,
    settings: GseaSettings,
    seed: int,
    notes: AnalysisNotes,
) -> Enrichment:
    genes = comparison.genes[comparison.ranked]
    hits = set_positions(sets, genes.index, settings.min_size, settings.max_size, notes)
    residuals = comparison.residuals[comparison.ranked]
    camera_table = camera(
        genes["t"].to_numpy(), genes["p"].to_numpy(), residuals, comparison.degrees, hits
    )
    table = preranked(genes["t"], hits, settings.permutations, seed)
    if len(undefined := table.index[table["p"].isna()]):
        notes.warnings.append(
            f"GSEA has no p for {first_names(undefined)}: nearly all genes are higher in the "
            "other group. Check that the samples were normalised, or raise gsea.permutations."
        )
    leading = table.pop("leading_edge")
    camera_table["camera_fdr"] = _fdr(camera_table["camera_p"])
    table = table.assign(fdr=_fdr(table["p"]), **camera_table, leading_edge=leading)
    table = table.iloc[np.lexsort((-table["nes"].abs(), table["p"]))].rename_axis("gene_set")
    return Enrichment(genes["t"], hits, table, settings.permutations)


def _fdr(p: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's adjusted p-values, among the tests that have a p."""
    tested = p.dropna()
    return pd.Series(false_discovery_control(tested), tested.index).reindex(p.index)
