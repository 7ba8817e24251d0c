"""Whether a model serves some patients worse than the others."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radnet.evaluation.comparison import holm
from radnet.evaluation.delong import unpaired_test
from radnet.evaluation.metrics import interval, resampled_metrics
from radnet.evaluation.scored import Scored

FEWEST_PER_CLASS = 5
TOO_SMALL = "too small"
_TESTS = ("auc_p", "sensitivity_p", "specificity_p", "accuracy_p")
_METRICS = ("auc", "sensitivity", "specificity", "accuracy")


def subgroup_table(scored: Scored, groups: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each level of each column against the other levels. Holm's correction covers the table."""
    scored, rows = scored.per_case(), []
    for variable, values in groups.loc[scored.ids].items():
        levels = sorted(values.dropna().unique())
        for level in levels:
            inside = scored.take((values == level).to_numpy())
            row = {"variable": variable, "level": level, "cases": len(inside.ids)}
            rest = scored.take((values.notna() & (values != level)).to_numpy())
            if not _large_enough(inside):
                rows.append(row | {"note": TOO_SMALL})
                continue
            row |= _metrics(inside, seed)
            # With two levels, the second's test would be the first's again.
            if _large_enough(rest) and (len(levels) > 2 or level == levels[0]):
                row |= _tests(inside, rest)
            rows.append(row)
    columns = ["variable", "level", "cases", "note", "auc", "low", "high", *_METRICS[1:]]
    table = pd.DataFrame(rows, columns=[*columns, "predicted_positive", *_TESTS])
    adjusted = holm(table[list(_TESTS)].astype(float).stack())
    for name in _TESTS:
        table[f"{name}_holm"] = [adjusted.get((row, name), np.nan) for row in table.index]
    return pd.DataFrame(scored.keys, table.index).join(table)


def _large_enough(scored: Scored) -> bool:
    patients = pd.Series(scored.patients).groupby(scored.truth).nunique()
    return int((patients >= FEWEST_PER_CLASS).sum()) >= 2


def _metrics(scored: Scored, seed: int) -> dict[str, Any]:
    resampled = resampled_metrics(scored, seed)
    low, high = interval("auc", resampled["auc"], scored)
    called = float(np.mean(scored.decided == 1)) if scored.binary else np.nan
    values = {name: resampled[name][0] for name in _METRICS}
    return values | {"low": low, "high": high, "predicted_positive": called}


def _tests(inside: Scored, rest: Scored) -> dict[str, float]:
    if not inside.binary:
        return {"accuracy_p": _fisher(inside, rest, None)}
    first, second = ((s.truth == 1, s.probabilities[:, 1], s.patients) for s in (inside, rest))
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
