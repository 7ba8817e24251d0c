"""Bringing expression to the log scale, which the linear model assumes."""

from typing import Literal

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.errors import InputError
from radnet.genomics.notes import AnalysisNotes
from radnet.text import counted

Transform = Literal["check", "none", "log2", "counts"]
# No log2 value or z-score comes near this.
_LARGEST_LOG = 50
_READS, _SHARE_OF_SAMPLES = 10, 0.25
_FEWEST_FOR_DEPTH = 10


def to_log_scale(
    expression: pd.DataFrame, transform: Transform, name: str, notes: AnalysisNotes
) -> pd.DataFrame:
    if infinite := int(np.isinf(expression.to_numpy()).sum()):
        notes.warnings.append(
            f"{name} has {counted(infinite, 'infinite value')}, taken as missing. If they are "
            "logs of zero, give the unlogged values with transform=log2."
        )
        expression = expression.mask(np.isinf(expression))
    values = expression.to_numpy()
    if np.isnan(values).all():
        raise InputError(f"{name} has no number for any of the table's cases.")
    low, high = np.nanmin(values), np.nanmax(values)
    span = f"{name} runs from {low:,.6g} to {high:,.6g}"
    if transform == "check":
        _require_log_scale(values, low, high, span)
    if transform in ("check", "none"):
        notes.methods.append(f"{span}. Its values were used as they are, as a log scale.")
        return expression
    if low < 0:
        raise InputError(f"{span}, so it is logged already. Leave out transform={transform}.")
    if high <= _LARGEST_LOG:
        notes.warnings.append(f"{span}, so transform={transform} may have logged it twice.")
    if transform == "counts":
        expression = _normalise_depth(expression, name, notes)
    notes.methods.append(f"{span}. Each value x became log2(x + 1).")
    return np.log2(expression + 1)


def _require_log_scale(values: FloatArray, low: float, high: float, span: str) -> None:
    if low >= 0 and not (values > np.floor(values)).any():
        finding = "in whole numbers, like raw counts"
    elif max(high, -low) > _LARGEST_LOG:
        finding = "which is not a log scale"
    else:
        return
    raise InputError(
        f"{span}, {finding}. Add transform=counts for read counts, transform=log2 for TPM, FPKM "
        "or intensities, or transform=none to use the values as they are."
    )


def _normalise_depth(counts: pd.DataFrame, name: str, notes: AnalysisNotes) -> pd.DataFrame:
    """The genes with enough reads, divided by DESeq's median-of-ratios size factors."""
    enough = ((counts >= _READS).mean(axis=1) >= _SHARE_OF_SAMPLES).to_numpy()
    reason = f"with {_READS} reads in under {_SHARE_OF_SAMPLES:.0%} of the samples"
    notes.leave_out("gene", counts.index[~enough], reason, warn=False)
    counts = counts[enough]
    logs = np.log(counts[(counts > 0).all(axis=1)].to_numpy())
    if len(logs) < _FEWEST_FOR_DEPTH:
        raise InputError(
            f"{name} has only {counted(len(logs), 'gene')} with reads in every sample, too few to "
            f"measure their depths. Sample {(counts > 0).sum().idxmin()} has the fewest genes: "
            "remove it, or normalise the counts yourself."
        )
    depths = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))
    notes.methods.append(
        f"Counts were divided by each sample's depth ({depths.min():.2f} to {depths.max():.2f}), "
        "measured as its median ratio to the genes' geometric means."
    )
    return counts / depths
