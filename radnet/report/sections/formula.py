"""A linear model as others can use it: its formula, effects, nomogram and lasso path."""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.cohort.outcome import Survival
from radnet.estimators.formula import ASINH, INTERCEPT, LEVEL, LINEAR, Formula, cnn_columns
from radnet.report.blocks import Block, Heading, Note, Plot, Table
from radnet.report.data import ReportData
from radnet.report.names import feature_name
from radnet.report.nomogram import RAD_SCORE, nomograms
from radnet.report.plots import formula as plots
from radnet.report.text import measurement, p_value
from radnet.text import counted, listed

_MOST_TERMS, _MOST_EFFECTS = 40, 25
_DIGITS = 5
_LINEAR = {"classification": "logistic", "survival": "cox", "regression": "linear"}
_MINUS, _TIMES = "\u2212", "\u00d7"


def formula(report: ReportData) -> Iterator[Block]:
    for target, found in report.formulas.items():
        yield from [Heading(target)] * (len(report.formulas) > 1)
        if isinstance(found, str):
            yield (
                f"{report.model} has no formula for {target}, because {found}. Others can apply it "
                f"with model/. For a formula, train model={_LINEAR[report.outcome.task]}."
            )
        else:
            yield from _arithmetic(found)
            yield from _limits(report, found)
            yield from _effects(report, found)
            yield from _nomogram(report, found)
        yield from _lasso(report, target)
    if report.formulas and (baselines := {one.model for one in report.scored} - {report.model}):
        yield Note(
            f"This is about the primary model. If {listed(sorted(baselines), 'or')} is linear, "
            "train it as model= for its formula."
        )


def _arithmetic(formula: Formula) -> Iterator[str]:
    terms = formula.terms
    yield (
        f"The model is one formula of {counted(len(formula.features), 'predictor')}, in their own "
        "units. tables/coefficients.csv has it in full precision, with every learned step in it."
    )
    if formula.sites:
        yield (
            f"ComBat gives each of {len(formula.sites)} sites coefficients of its own, in the rows "
            "with its name. The rows with no site are for any other site."
        )
    if formula.sites or len(terms) > _MOST_TERMS:
        yield (
            f"The score is the intercept, plus coefficient {_TIMES} asinh((value {_MINUS} centre) "
            "/ scale) for each number, plus the coefficient of each category's level. The "
            "rad-score is the sum of the rows marked in_rad_score."
        )
    else:
        for name in formula.classes:
            own, of = formula.of(name), f" of {name}" * (len(formula.classes) > 1)
            inside, outside = own[own["in_rad_score"]], own[~own["in_rad_score"]]
            if len(inside) == 1:
                yield f"Score{of} = {_sum(own)}"
            elif outside.empty:
                yield f"Score{of} = rad-score{of} = {_sum(own)}"
            else:
                yield f"{RAD_SCORE}{of} = {_sum(inside)}"
                yield f"Score{of} = {_sum(outside, f'rad-score{of}')}"
    yield _prediction(formula)
    conventions = {
        ASINH: "asinh is nearly straight around the training median, and damps outliers. A "
        "missing number adds nothing.",
        LEVEL: "A condition in square brackets is 1 if it holds, and otherwise 0."
        * (len(terms) <= _MOST_TERMS and not formula.sites),
    }
    if text := " ".join(text for term, text in conventions.items() if term in set(terms["term"])):
        yield text.strip()


def _sum(terms: pd.DataFrame, *first: str) -> str:
    each = [_signed(row.coefficient) + _factor(row) for row in terms.itertuples()]
    # Lines then break between terms only.
    whole = [term.replace(" ", "\N{NO-BREAK SPACE}") for term in each]
    return " ".join([*first, *whole]).removeprefix("+\N{NO-BREAK SPACE}")


def _signed(value: float, digits: int = _DIGITS) -> str:
    return f"{_MINUS if value < 0 else '+'} {abs(value):.{digits}g}"


def _factor(term: pd.Series) -> str:
    if term.term == ASINH:
        # A centre that is large beside its scale needs more digits.
        more = math.ceil(math.log10(max(abs(term.centre) / term.scale, 1)))
        centre = f" {_signed(-term.centre, _DIGITS + more)}" * bool(term.centre)
        return f" {_TIMES} asinh(({term.feature}{centre}) / {term.scale:.{_DIGITS}g})"
    if term.term in (INTERCEPT, LINEAR):
        return f" {_TIMES} {term.feature}" * (term.term == LINEAR)
    return f" {_TIMES} [{term.feature} is {term.level or 'missing or new'}]"


def _prediction(formula: Formula) -> str:
    outcome, constants = formula.outcome, formula.terms.iloc[0]
    if isinstance(outcome, Survival):
        baselines = (
            f"{constants[f'baseline_survival_{time:g}']:.{_DIGITS}g} at {time:g}"
            for time in outcome.horizons
        )
        return (
            f"The score is the risk, which is high above {constants['threshold']:.{_DIGITS}g}. The "
            "probability of no event is the baseline survival to the power of exp(score). That "
            f"baseline is {listed(baselines)}."
        )
    if outcome.binary:
        return (
            f"The probability of {outcome.positive} is 1 / (1 + exp({_MINUS}score)), and it is "
            f"predicted above {constants['threshold']:.{_DIGITS}g}."
        )
    if outcome.outputs > 1:
        return (
            f"Each class has a score, and that of {outcome.labels[0]} is 0. A class's probability "
            "is its exp(score) over the sum of exp(score) of all classes."
        )
    return f"The score is the predicted {outcome.name}."


def _limits(report: ReportData, formula: Formula) -> Iterator[Note]:
    formulas = [one for one in report.formulas.values() if isinstance(one, Formula)]
    computable = {name for one in formulas for name in one.outcome.score_columns}
    if earlier := [name for name in formula.learned if name in computable]:
        yield Note(f"Compute {listed(earlier)} first, by the earlier target's formula.")
    if others := [name for name in formula.learned if name not in computable]:
        cnn = set(others) & set(cnn_columns(report.chain.links[formula.outcome.name]))
        yield Note(
            f"{listed(others)} cannot be computed by hand, so a new patient needs model/. "
            "features.csv has the values of the held-out cases only."
            + " With deep=none the model has no CNN."
            * bool(cnn)
        )
    if report.methods.validation and report.methods.validation.name != "none":
        yield Note(
            "This is the final model, which predicted any held-out case. The cross-validated "
            "predictions come from each fold's own model, with other coefficients."
        )


def _effects(report: ReportData, formula: Formula) -> Iterator[Block]:
    if not len(rows := report.rows("effects", target=formula.outcome.name)):
        return
    measure, note = rows["measure"].iloc[0], rows["note"].iloc[0]
    sizes = rows["value"] if formula.outcome.task == "regression" else rows["value"].map(math.log)
    shown = rows.loc[sizes.abs().nlargest(_MOST_EFFECTS).index]
    yield Heading(f"{measure.capitalize()}s for {formula.outcome.name}")
    against = f" against {formula.outcome.labels[0]}" * (formula.outcome.outputs > 2)
    yield (
        f"Each {measure}{against} is for a change in one predictor, with the others held fixed. A "
        "number goes from its first quartile in training to its third, or over its range if those "
        "are equal."
        + " Values are on the harmonised scale." * bool(formula.sites)
        + f" These are the {len(shown)} largest of {len(rows):,} in tables/effects.csv."
        * (len(shown) < len(rows))
    )
    columns = {"Class": shown["class"]} if len(formula.classes) > 1 else {}
    columns |= {
        "Predictor": [feature_name(name, formula.samples.features) for name in shown["feature"]],
        "From": shown["from"].map(measurement),
        "To": shown["to"].map(measurement),
        measure.capitalize(): shown["value"].map(_three_digits),
    }
    if pd.isna(note):
        value, low, high = (shown[name].map(_three_digits) for name in ("unshrunk", "low", "high"))
        settings = report.chain.links[formula.outcome.name].settings
        same = settings.calibration == "none" and not formula.outcome.recalibrated
        name = "95% interval" if same else "Unshrunk (95% interval)"
        interval = low + " to " + high
        columns |= {name: interval if same else value + " (" + interval + ")"}
        columns |= {"p": shown["p"].map(p_value)}
    yield Table(pd.DataFrame(columns))
    if pd.notna(note):
        yield Note(f"There is {note}. The usual ones would mislead.")
    else:
        yield Note(
            "Intervals and p are Wald's, from the maximum likelihood fit, and robust where a "
            "patient has several cases. They hold if the predictors were fixed before the "
            "data were seen."
            + " The model itself is that fit, rescaled by its calibration."
            * (not same)
        )


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}"


def _nomogram(report: ReportData, formula: Formula) -> Iterator[Block]:
    if not (found := nomograms(formula)):
        if report.figures and formula.features:
            yield Note("There is no nomogram, since its axes would not fit on a page.")
        return
    caption = (
        "Nomogram. Read each predictor's points on the top scale, add them up, and read the result "
        "under the total."
    )
    if formula.sites:
        caption += " The rad-score is that from the coefficients of the patient's site."
    if formula.outcome.outputs > 2:
        caption += " A class's probability is its odds over 1 plus the sum of all the odds."
    yield Plot(f"nomogram_{formula.outcome.name}", partial(plots.nomogram, found), caption)


def _lasso(report: ReportData, target: str) -> Iterator[Plot]:
    if not len(paths := report.rows("lasso_path", target=target)):
        return
    features = report.samples.features
    paths = paths.assign(label=[feature_name(name, features) for name in paths["feature"]])
    for place, (step, rows) in enumerate(paths.groupby("step", sort=False)):
        caption = f"The path of the {step}'s lasso in the final fit, on scaled features."
        if step == "selection":
            caption += " It is least squares on class membership." * (report.outcome.outputs > 1)
            caption += " The model took the features that it kept or, if none, the best one."
        name = f"{'model_' * bool(place)}lasso_path_{target}"
        yield Plot(name, partial(plots.lasso_path, rows), caption)
