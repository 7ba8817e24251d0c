"""Reporting which columns a model is given, and which it is not."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import pandas as pd

from radnet.cohort.predictors import Predictors
from radnet.estimators.chain import Plan
from radnet.estimators.preprocessing.groups import kept_columns, kept_crop_channels
from radnet.features.table import DELTA, FeatureTable
from radnet.study.design import Design
from radnet.text import first_names

_SHOWN = 6
_OTHER = "measurements"
_BRANCHES = {"ith": "ITH", "deep": "pretrained"}


def predictor_table(design: Design, samples: FeatureTable, plan: Plan) -> pd.DataFrame:
    """Each column of the cohort table, whether the model is given it, and why."""
    values, reasons = design.cohort.predictors, dict(design.predictors.reasons)
    offered = _offered(samples, plan)
    varies, missing = values.nunique() > 1, values.isna().sum()
    changing = _changing(samples, offered)
    for name in values:
        if name in changing:
            alone = name not in offered or not varies[name]
            reasons[name] += "; only its change is used" if alone else ", and its change"
        elif name not in offered:
            reasons[name] = "left out by groups or links"
        elif not varies[name]:
            reasons[name] = "the same, or missing, in every case"
        elif missing[name]:
            reasons[name] += f"; missing in {missing[name]} of {len(values)} cases"
    used = [name in changing or (name in offered and bool(varies[name])) for name in reasons]
    return pd.DataFrame({"column": list(reasons), "used": used, "reason": list(reasons.values())})


def used_line(samples: FeatureTable, plan: Plan) -> str:
    """The predictors by group."""
    model = next(iter(plan.models.values()))
    groups = defaultdict(list)
    for name in _offered(samples, plan):
        feature = samples.features[name]
        is_known = feature.family or feature.branch != "radiomics"
        group = _BRANCHES.get(feature.branch, feature.branch) if is_known else _OTHER
        groups[DELTA if feature.delta else group].append(name)
    parts = [
        f"{len(names)} {group}"
        + f" ({first_names(names, _SHOWN)})" * (group in ("clinical", _OTHER))
        for group, names in groups.items()
    ]
    if model.cnn and kept_crop_channels(model.groups, model.layout)[0]:
        parts.append("a CNN")
    return "Predictors: " + ", ".join(parts)


def left_out_lines(predictors: Predictors) -> Iterator[str]:
    """The columns that radnet left out by its own rules, by reason."""
    groups = defaultdict(list)
    for name in predictors.left_out:
        groups[predictors.reasons[name]].append(name)
    for reason, names in groups.items():
        yield f"Not a predictor: {first_names(names, _SHOWN)} ({reason})."


def _changing(samples: FeatureTable, offered: Collection[str]) -> set[str]:
    """The columns whose change over time is a predictor."""
    changes = {name: one.change().name for name, one in samples.features.items()}
    return {k for k, one in changes.items() if one in offered and samples.table[one].nunique() > 1}


def _offered(samples: FeatureTable, plan: Plan) -> dict[str, None]:
    kept = (kept_columns(samples.columns, one.groups) for one in plan.models.values())
    return dict.fromkeys(name for names in kept for name in names)
