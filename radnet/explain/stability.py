"""Explaining the same cases again after a change that should not matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.evaluation.bootstrap import patient_weights, percentiles
from radnet.explain.agreement import between_methods, compare, nogueira, top_count, top_features
from radnet.explain.attributions import Attributions
from radnet.explain.sums import summed

COLUMNS = ["method", "source", "measure", "value", "low", "high", "chance", "cases"]
# A feature holds up if it is on top in at least this share of the explanations from each source.
USUALLY = 0.75
FALSE_DISCOVERIES = 0.05


@dataclass(frozen=True)
class Variations:
    """One model's attributions, and others of some of the same cases."""

    main: Attributions
    # "seed", "refit", "contour" or "classifier" to the attributions after each such change.
    others: Mapping[str, Sequence[Attributions]]

    def by_case(self, top: int) -> pd.DataFrame:
        """Columns case_id, method, source, measure, value and chance."""
        main = self.main
        tables = [between_methods(main, top).assign(source="method")]
        tables += [
            compare(table, other.by_method[method], top).assign(method=method, source=source)
            for source, others in self.others.items()
            for other in others
            for method, table in main.by_method.items()
            if method in other.by_method
        ]
        checks = {(method, "additivity_gap"): main.gap(method) for method in main.by_method}
        checks["lime", "surrogate_r2"] = main.cases["lime_r2"]
        tables += [
            pd.DataFrame({"case_id": values.index, "value": values.to_numpy()}).assign(
                method=method, source="check", measure=measure
            )
            for (method, measure), values in checks.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def top_sets(self, method: str, top: int) -> list[set[str]]:
        """The most important features of the model and of each refit, over the same cases."""
        refits = [
            refit.by_method[method]
            for refit in self.others.get("refit", ())
            if method in refit.by_method
        ]
        if not refits:
            return []
        tables = [self.main.by_method[method].loc[refits[0].index], *refits]
        return [_on_top(table, top) for table in tables]

    def holding_up(
        self, clusters: pd.Series, p_values: pd.Series, beats_chance: bool, top: int
    ) -> pd.DataFrame:
        """The top clusters of correlated features by SHAP, and how often each stays on top.

        Refits share most of their patients, so a chance association survives them all. A cluster
        must therefore also go with the outcome at a false discovery rate of 5% over all
        features, in a model whose cross-validation is clearly better than chance.
        """
        from scipy.stats import false_discovery_control

        shap = summed(self.main.by_method["shap"], clusters)
        sizes = shap.abs().mean()
        table = sizes[list(_on_top(shap, top))].sort_values(ascending=False).to_frame("mean_abs")
        table["features"] = clusters.value_counts()
        sources = {"method": [t for name, t in self.main.by_method.items() if name != "shap"]}
        sources |= {
            k: [a.by_method["shap"] for a in found] for k, found in self.others.items() if found
        }
        for source, tables in sources.items():
            tops = [_on_top(summed(t, clusters), top) for t in tables]
            table[source] = [np.mean([name in one for one in tops]) for name in table.index]
        tested = p_values.dropna()
        adjusted = pd.Series(false_discovery_control(tested) if len(tested) else [], tested.index)
        table["q"] = adjusted.reindex(table.index).astype(float)
        steady = (table[list(sources)] >= USUALLY).all(axis=1)
        table["holds"] = steady & ~(table["q"] > FALSE_DISCOVERIES) & beats_chance
        return table.rename_axis("feature").reset_index()


def _on_top(table: pd.DataFrame, top: int) -> set[str]:
    sizes = table.abs().mean().to_numpy()[None]
    return set(table.columns[top_features(sizes, top_count(top, table.shape[1]))[0]])


def summarise(by_case: pd.DataFrame, patients: pd.Series, seed: int) -> pd.DataFrame:
    """The mean over cases, with a 95% interval from resampling their patients."""
    rows = []
    for keys, group in by_case.groupby(["method", "source", "measure"], sort=False):
        values = group.groupby("case_id")["value"].mean().dropna()
        whose, low, high = patients[values.index].to_numpy(), np.nan, np.nan
        if len(set(whose)) > 1:
            weights = patient_weights(whose, seed)
            low, high = percentiles(weights @ values.to_numpy() / weights.sum(axis=1))
        rows.append((*keys, values.mean(), low, high, group["chance"].mean(), len(values)))
    return pd.DataFrame(rows, columns=COLUMNS)


def set_stability(
    method: str, measure: str, sets: Sequence[set[str]], features: int
) -> pd.DataFrame:
    rows = [(method, "refit", measure, *nogueira(sets, features), 0.0, np.nan)] if sets else []
    return pd.DataFrame(rows, columns=COLUMNS)
