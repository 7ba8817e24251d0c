"""Whether a model serves some patients worse than the others."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import FloatArray
from radnet.evaluation.bootstrap import standard_error
from radnet.evaluation.comparison import holm, z_test
from radnet.evaluation.delong import unpaired_test
from radnet.evaluation.metrics import interval, resampled_metrics
from radnet.evaluation.scored import Scored

FEWEST_PER_CLASS = 5
TOO_SMALL = "too small"
# Beside the headline metric: the other metrics of each kind of outcome, and the tests.
OTHER_METRICS = {
    "classification": ("sensitivity", "specificity", "accuracy", "predicted_positive"),
    "regression": ("mae", "bias"),
    "survival": ("integrated_brier",),
}
_TESTS = {
    "classification": ("auc_p", "sensitivity_p", "specificity_p", "accuracy_p"),
    "regression": ("mae_p", "bias_p"),
    "survival": ("c_index_p",),
}


def subgroup_table(scored: Scored, groups: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each level of each column against the other levels. Holm's correction covers the table."""
    scored, rows, outcome = scored.per_case(), [], scored.outcome
    tests = _TESTS[outcome.task]
    for variable, values in groups.loc[scored.ids].items():
        levels = sorted(values.dropna().unique())
        for level in levels:
            inside = scored.take((values == level).to_numpy())
            row = {"variable": variable, "level": level, "cases": len(inside.ids)}
            rest = scored.take((values.notna() & (values != level)).to_numpy())
            if not _large_enough(inside):
                rows.append(row | {"note": TOO_SMALL})
                continue
            resampled = resampled_metrics(inside, seed)
            row |= _metrics(inside, resampled)
            # With two levels, the second's test would be the first's again.
            if _large_enough(rest) and (len(levels) > 2 or level == levels[0]):
                row |= _tests(inside, rest, resampled, seed)
            rows.append(row)
    columns = ["variable", "level", "cases", "note", outcome.metric, "low", "high"]
    table = pd.DataFrame(rows, columns=[*columns, *OTHER_METRICS[outcome.task], *tests])
    adjusted = holm(table[list(tests)].astype(float).stack())
    for name in tests:
        table[f"{name}_holm"] = [adjusted.get((row, name), np.nan) for row in table.index]
    return pd.DataFrame(scored.keys, table.index).join(table)


def _large_enough(scored: Scored) -> bool:
    return scored.outcome.can_compare(scored.truth, scored.patients, FEWEST_PER_CLASS)


def _metrics(scored: Scored, resampled: dict[str, FloatArray]) -> dict[str, Any]:
    metric = scored.outcome.metric
    low, high = interval(metric, resampled[metric], scored)
    called = float(np.mean(scored.decided == 1)) if scored.binary else np.nan
    values = {name: found[0] for name, found in resampled.items()}
    return values | {"low": low, "high": high, "predicted_positive": called}


def _tests(
    inside: Scored, rest: Scored, ours: dict[str, FloatArray], seed: int
) -> dict[str, float]:
    if inside.outcome.outputs == 1:
        theirs = resampled_metrics(rest, seed)
        return {
            f"{name}_p": z_test(
                ours[name][0] - theirs[name][0],
                float(np.hypot(standard_error(ours[name]), standard_error(theirs[name]))),
            )
            for name in (test.removesuffix("_p") for test in _TESTS[inside.outcome.task])
        }
    if not inside.binary:
        return {"accuracy_p": _fisher(inside, rest, None)}
    first, second = ((s.truth == 1, s.scores[:, 1], s.patients) for s in (inside, rest))
    return {
        "auc_p": unpaired_test(first, second)[1],
        "sensitivity_p": _fisher(inside, rest, 1),
        "specificity_p": _fisher(inside, rest, 0),
    }


def _fisher(inside: Scored, rest: Scored, of_class: int | None) -> float:
    """Fisher's test of right and wrong calls in two groups, on one case of each patient."""
    counts = []
    for group in (inside, rest):
        chosen = group if of_class is None else group.take(group.truth == of_class)
        chosen = chosen.take(np.unique(chosen.patients, return_index=True)[1])
        right = int((chosen.decided == chosen.truth).sum())
        counts.append([right, len(chosen.ids) - right])
    return float(stats.fisher_exact(counts).pvalue)
