"""The primary model as a formula that others can use, checked against the model itself."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from radnet.estimators.estimator import Estimator
from radnet.estimators.formula import Formula, coefficient_table, formula_of, why_no_formula
from radnet.evaluation.effects import effect_table
from radnet.evaluation.tables import stacked
from radnet.study.fitting import Trained

_TOLERANCE = 1e-7


def study_formulas(trained: Trained) -> dict[str, Formula | str]:
    """By target, the formula or why there is none."""
    chain = trained.model.chain
    found: dict[str, Formula | str] = {}
    for target, link in chain.links.items():
        if reason := why_no_formula(link):
            found[target] = reason
        elif found and chain.upstream == "labels":
            found[target] = "it is given the true classes of the targets before it"
        else:
            formula = formula_of(link, chain.with_upstream(trained.samples, trained.design.truth))
            unlike = "a weighted sum of its predictors does not reproduce its predictions"
            found[target] = formula if _reproduces(formula, link) else unlike
    return found


def _reproduces(formula: Formula, link: Estimator) -> bool:
    logits = link.head_.logits(link.inputs(formula.samples))
    expected = logits[:, 1:] - logits[:, :1] if logits.shape[1] > 1 else logits
    return np.allclose(formula.scores(), expected, rtol=_TOLERANCE, atol=_TOLERANCE)


def formula_tables(
    trained: Trained, by_target: Mapping[str, Formula | str], features: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`features` is given back with all that the formulas need beside the measurements."""
    formulas = [one for one in by_target.values() if isinstance(one, Formula)]
    needed = {name: values for name, values in _inputs(trained, formulas) if name not in features}
    paths = {target: link.lasso_path_ for target, link in trained.model.chain.links.items()}
    return {
        "features": features.join(pd.DataFrame(needed, trained.samples.ids), on="case_id"),
        "coefficients": coefficient_table(formulas),
        "effects": stacked(_effects(trained, formula) for formula in formulas),
        "lasso_path": stacked(
            path.assign(target=target)[["target", *path]]
            for target, path in paths.items()
            if path is not None
        ),
    }


def _effects(trained: Trained, formula: Formula) -> pd.DataFrame:
    outcome, truth = formula.outcome, trained.design.truth.loc[trained.split.training]
    truth, link = truth[outcome.known(truth)], trained.model.chain.links[outcome.name]
    return effect_table(formula, link, formula.samples.subset(truth.index), outcome.encode(truth))


def _inputs(trained: Trained, formulas: Sequence[Formula]) -> Iterator[tuple[str, pd.Series]]:
    """Another model's output is given for held-out cases only: it has seen the others' outcomes."""
    computable = {name for formula in formulas for name in formula.outcome.score_columns}
    for formula in formulas:
        samples, learned = formula.samples, formula.learned
        if formula.sites:
            yield "site", samples.sites
        for name in formula.features:
            if name not in learned:
                yield name, samples.table[name]
            elif name not in computable:
                yield name, samples.table[name].where(samples.ids.isin(trained.split.held_out))
