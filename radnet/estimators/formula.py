"""A linear model with all its learned steps, as one formula in the features' own units."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Outcome, Survival
from radnet.cohort.reading.headers import fold
from radnet.estimators.estimator import Estimator
from radnet.estimators.member import Head
from radnet.estimators.preprocessing.encoder import LINEAR_RANGE, Encoder
from radnet.estimators.preprocessing.preprocessor import Preprocessor
from radnet.features.table import CNN, FeatureTable

# The kinds of term.
INTERCEPT, ASINH, LINEAR = "intercept", "asinh", "linear"
LEVEL, OTHER_LEVEL = "level", "other_level"
_COLUMNS = ["class", "site", "feature", "term", "level", "coefficient", "centre", "scale"]
_PROBES_AT_ONCE = 500


@dataclass(frozen=True)
class Formula:
    """A score is the sum of its terms. docs/publishing.md gives the arithmetic.

    There is a score for each class but the first, which is its log-odds against the first; or one
    for an outcome with one output. With ComBat each harmonised site has a whole set of terms, and
    those with an empty site are for any other.
    """

    outcome: Outcome
    terms: pd.DataFrame
    # The study's cases, with every column that the terms take.
    samples: FeatureTable

    @property
    def classes(self) -> list[str]:
        """One for each score. It is empty text for an outcome without classes."""
        return list(self.terms["class"].unique())

    @property
    def sites(self) -> list[str]:
        return [site for site in self.terms["site"].unique() if site]

    @property
    def features(self) -> list[str]:
        return list(self.terms.loc[self.terms["term"] != INTERCEPT, "feature"].unique())

    @property
    def learned(self) -> list[str]:
        """The features that are another model's output: the CNN's, or an earlier target's."""
        return [name for name in self.features if self.samples.features[name].branch == "chain"]

    def of(self, name: str, site: str = "") -> pd.DataFrame:
        """The terms of one class's score."""
        return self.terms[(self.terms["class"] == name) & (self.terms["site"] == site)]

    def scores(self, rad_score: bool = False) -> pd.DataFrame:
        """A column for each class. With `rad_score`, only the terms that are part of it."""
        samples, known = self.samples, {fold(site): site for site in self.sites}
        sites = samples.sites.fillna("").map(lambda site: known.get(fold(site), ""))
        scores = pd.DataFrame(0.0, samples.ids, self.classes)
        for site, table in samples.table.groupby(sites):
            for name in self.classes:
                terms = self.of(name, site)
                terms = terms[terms["in_rad_score"]] if rad_score else terms
                scores.loc[table.index, name] = add_terms(terms, table)
        return scores


def add_terms(terms: pd.DataFrame, table: pd.DataFrame) -> FloatArray:
    """The sum of some terms, for each row of a table."""
    total = np.zeros(len(table))
    value: Any
    for row in terms.itertuples():
        if row.term == INTERCEPT:
            value = 1.0
        elif row.term == LINEAR:
            value = table[row.feature].to_numpy(float)
        elif row.term == ASINH:
            scaled = (table[row.feature].to_numpy(float) - row.centre) / row.scale
            value = np.arcsinh(np.where(np.isfinite(scaled), scaled, 0))
        else:
            cells = table[row.feature].astype(object).fillna("").map(fold).to_numpy()
            levels = terms.loc[
                (terms["feature"] == row.feature) & (terms["term"] == LEVEL), "level"
            ]
            other = ~np.isin(cells, list(map(fold, levels)))
            value = cells == fold(row.level) if row.term == LEVEL else other
        total += row.coefficient * value
    return total


def why_no_formula(link: Estimator) -> str | None:
    head = link.head_
    members = head.members.values()
    if not all(member.learner.is_linear for member in members):
        return "it is not a linear model"
    if any(member.ranks for member in members):
        return "model.ranks replaces each measurement by its place among the training cases"
    if len(members) > 1 and link.settings.outcome.outputs > 1 and head.blend.weights is None:
        return "a mean of several models' probabilities is not linear"
    return None


def cnn_columns(link: Estimator) -> list[str]:
    """Names for the CNN's scores: one, or the log-odds of each class against the first."""
    outcome = link.settings.outcome
    count = len(link.sources) - len(link.preprocessor_.encoder.sources)
    # Each link of a chain has a CNN of its own.
    name = f"{CNN.name}_{outcome.name}"
    return [name] * count if count < 2 else [f"{name}_{one}" for one in outcome.labels[1:]]


def formula_of(link: Estimator, samples: FeatureTable) -> Formula:
    outcome, prepared = link.settings.outcome, link.preprocessor_
    if cnn := cnn_columns(link):
        scores = link.inputs(samples)[:, -len(cnn) :]
        samples = samples.with_columns(pd.DataFrame(scores, samples.ids, cnn), "chain")
    weights, intercepts = _weights(link.head_, len(link.sources))
    names = [""]
    if outcome.outputs > 1:
        names = list(outcome.labels[1:])
        weights, intercepts = weights[:, 1:] - weights[:, :1], intercepts[1:] - intercepts[0]
    apart = {*link.settings.layout.clinical, *prepared.encoder.categories, *cnn}
    apart |= {name for name in prepared.encoder.numbers if samples.features[name].is_age}
    apart -= set(prepared.harmonised if prepared.combat else ())
    spellings = {fold(site): site for site in samples.sites.dropna().unique()}
    rows = []
    for name, own, intercept in zip(names, weights.T, intercepts, strict=True):
        for site, inputs, covariates, offset in _by_site(prepared, own):
            terms, level = _terms(prepared.encoder, inputs)
            of_cnn = zip(cnn, inputs[len(prepared.encoder.sources) :], strict=True)
            terms += [_term(column, LINEAR, weight) for column, weight in of_cnn if weight]
            terms = [term | {"in_rad_score": term["feature"] not in apart} for term in terms]
            more, other_level = _terms(prepared.covariates, covariates)
            first = _term(INTERCEPT, INTERCEPT, intercept + offset + level + other_level)
            where = {"class": name, "site": spellings.get(site, site), "in_rad_score": True}
            rows += [where | term for term in (first | _constants(link), *terms, *more)]
    table = pd.DataFrame(rows)
    table = table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table])))
    return Formula(outcome, table, samples)


def coefficient_table(formulas: Iterable[Formula]) -> pd.DataFrame:
    """coefficients.csv, without the columns that no row needs."""
    tables = []
    for formula in formulas:
        table, outcome = formula.terms.copy(), formula.outcome
        table.insert(0, "target", outcome.name)
        table.insert(2, "against", outcome.labels[0] if outcome.outputs > 1 else "")
        tables.append(table.replace("", np.nan))
    if not tables:
        return pd.DataFrame()
    return pd.concat(tables, ignore_index=True).dropna(axis=1, how="all")


def _weights(head: Head, width: int) -> tuple[FloatArray, FloatArray]:
    """Read off the head by giving it each input alone, so they include calibration and blending."""
    intercepts = head.logits(np.zeros((1, width)))[0]
    probes = (
        np.eye(min(_PROBES_AT_ONCE, width - start), width, start)
        for start in range(0, width, _PROBES_AT_ONCE)
    )
    weights = np.vstack([head.logits(rows) for rows in probes]) - intercepts
    # An input without a weight may be left with the intercept's rounding error.
    return np.where(np.abs(weights) > 1e-13 * np.abs(intercepts).max(), weights, 0), intercepts


def _by_site(
    prepared: Preprocessor, weights: FloatArray
) -> Iterator[tuple[str, FloatArray, FloatArray, float]]:
    """Each site, its weights on the inputs and on ComBat's covariates, and its added intercept.

    Within a site ComBat is linear: value / stretch + expected x (1 - 1 / stretch) - scale x shift /
    stretch, where the expected value is linear in the covariates.
    """
    yield "", weights, np.zeros(len(prepared.covariates.sources)), 0.0
    if (combat := prepared.combat) is None:
        return
    columns = np.flatnonzero(np.isin(prepared.encoder.sources, prepared.harmonised))
    for site, shift, stretch in zip(combat.sites, combat.shifts, combat.stretches, strict=True):
        own = weights.copy()
        own[columns] /= stretch
        expected = combat.effects @ (weights - own)[columns]
        yield site, own, expected[1:], expected[0] - own[columns] @ (combat.scale * shift)


def _terms(encoder: Encoder, weights: FloatArray) -> tuple[list[dict[str, Any]], float]:
    """The terms with a weight, and what the categories' commonest levels add to the intercept."""
    remaining, terms, intercept = iter(weights), [], 0.0
    for name, (median, spread) in encoder.numbers.items():
        if weight := next(remaining):
            scaling = {"centre": median, "scale": LINEAR_RANGE * spread}
            terms.append(_term(name, ASINH, LINEAR_RANGE * weight) | scaling)
    for name, shares in encoder.categories.items():
        own = {level: next(remaining) for level in shares}
        if any(own.values()):
            commonest = sorted(shares, key=lambda level: -shares[level])
            intercept += (reference := own[commonest[0]])
            terms += [_term(name, LEVEL, own[level] - reference, level) for level in commonest]
            mean = sum(own[level] * share for level, share in shares.items())
            terms.append(_term(name, OTHER_LEVEL, mean - reference))
    return terms, intercept


def _term(feature: str, term: str, coefficient: float, level: str = "") -> dict[str, Any]:
    return {"feature": feature, "term": term, "level": level, "coefficient": float(coefficient)}


def _constants(link: Estimator) -> dict[str, float]:
    """What leads from the score to the prediction. They stand in the intercept's row."""
    outcome = link.settings.outcome
    if link.baseline_ and isinstance(outcome, Survival):
        survival = link.baseline_.survival(np.zeros(1), np.array(outcome.horizons))[0]
        at_horizons = zip(outcome.horizons, survival, strict=True)
        return {"threshold": link.threshold_} | {
            f"baseline_survival_{t:g}": s for t, s in at_horizons
        }
    return {"threshold": link.threshold_} if outcome.binary else {}
