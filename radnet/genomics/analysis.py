"""From paired patients and their expression to every figure of the report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import false_discovery_control

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import InputError
from radnet.genomics import enrichment
from radnet.genomics.components import Components, principal_components
from radnet.genomics.design import Split, design_matrix, median_split
from radnet.genomics.moderated import fit_genes, moderate
from radnet.genomics.patients import Paired
from radnet.genomics.remarks import Remarks, counted, some
from radnet.genomics.sets import GeneSets, members

_FEWEST_GENES = 3


@dataclass(frozen=True)
class Comparison:
    """High against low. `expression`, `genes` and `residuals` have the same rows, by falling t."""

    patients: Paired
    split: Split
    components: Components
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
    hits: dict[str, IntArray]
    # By rising p, and then by falling size of NES.
    sets: pd.DataFrame
    permutations: int


def compare(patients: Paired, expression: pd.DataFrame, remarks: Remarks) -> Comparison:
    split = median_split(patients.score)
    design = design_matrix(split.high, patients.covariates, remarks)
    expression, constant = _usable(expression, design.shape[1], remarks)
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
    remarks.leave_out("gene", genes.index[~tested], "whose values cannot compare the groups", False)
    # Ties go by name, so that the order of the file changes nothing.
    order = np.lexsort((genes.index.str.upper(), -found.t.round(10)))
    return Comparison(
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
    expression: pd.DataFrame, terms: int, remarks: Remarks
) -> tuple[pd.DataFrame, BoolArray]:
    """The genes that the model is given, and which of them are constant."""
    values = expression.to_numpy()
    seen = np.isfinite(values).sum(axis=1)
    constant = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
    kept = seen > 0
    remarks.leave_out("gene", expression.index[~kept], "with no values", warn=False)
    if ((seen > terms) & ~constant).sum() < _FEWEST_GENES:
        raise InputError(f"Fewer than {_FEWEST_GENES} genes vary and have over {terms} values.")
    # limma's prior is then fitted to rounding errors.
    if 2 * (constant & (seen > terms)).sum() >= (seen > terms).sum():
        remarks.leave_out("gene", expression.index[constant], "of one value, as most genes are")
        kept &= ~constant
    elif constant.any():
        remarks.notes.append(
            f"Kept {counted(constant.sum(), 'gene')} of one value in the model, as limma does, but "
            f"not in the ranking: {some(expression.index[constant])}."
        )
    if gaps := int((values.shape[1] - seen[kept]).sum()):
        remarks.notes.append(
            f"The matrix lacks {counted(gaps, 'value')} ({gaps / kept.sum() / values.shape[1]:.1%})"
            ". Each gene was fitted to the patients that have it."
        )
    # Equal columns have equal weighted sums.
    sums = pd.Index(np.nansum(values * np.sqrt(np.arange(2, len(values) + 2))[:, None], axis=0))
    if sums.has_duplicates:
        twins = some(expression.columns[sums.duplicated(keep=False)])
        raise InputError(
            f"Some samples are copies of each other: {twins}. They would count as separate "
            "patients. Keep one of each, or correct the matrix."
        )
    return expression[kept], constant[kept]


def enrich(
    comparison: Comparison,
    sets: GeneSets,
    settings: enrichment.GseaSettings,
    seed: int,
    remarks: Remarks,
) -> Enrichment:
    genes = comparison.genes[comparison.ranked]
    hits = members(sets, genes.index, settings.min_size, settings.max_size, remarks)
    residuals = comparison.residuals[comparison.ranked]
    camera = enrichment.camera(
        genes["t"].to_numpy(), genes["p"].to_numpy(), residuals, comparison.degrees, hits
    )
    table = enrichment.preranked(genes["t"], hits, settings.permutations, seed)
    if len(undefined := table.index[table["p"].isna()]):
        remarks.warnings.append(
            f"GSEA has no p for {some(undefined)}: nearly all genes lean to the other group. Check "
            "that the samples were normalised, or raise gsea.permutations."
        )
    leading = table.pop("leading_edge")
    table = table.assign(
        fdr=_fdr(table["p"]), **camera, camera_fdr=_fdr(camera["camera_p"]), leading_edge=leading
    )
    table = table.iloc[np.lexsort((-table["nes"].abs(), table["p"]))].rename_axis("gene_set")
    return Enrichment(genes["t"], hits, table, settings.permutations)


def _fdr(p: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's, among the tests that have a p."""
    tested = p.dropna()
    return pd.Series(false_discovery_control(tested), tested.index).reindex(p.index)
