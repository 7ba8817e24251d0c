"""The models on parts of the data that the primary model is compared with."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from radnet.estimators.chain import Plan
from radnet.estimators.preprocessing.encoder import MAX_CATEGORIES
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.estimators.settings import (
    Balance,
    EnsembleSettings,
    Groups,
    ModelSettings,
    Off,
    Search,
    Step,
)
from radnet.evaluation.tables import ALL_FEATURES, NO_ITH, SITE_ALONE
from radnet.features.table import DELTA, HABITATS, RINGS, Feature, FeatureTable, parse_features
from radnet.settings.commands import Incremental, TrainSettings
from radnet.study.design import Design

_SIZES = {"volume": ("MeshVolume", "VoxelVolume"), "diameter": ("Maximum3DDiameter",)}

# For the site alone, where `incremental` names no model.
_PLAIN = {
    "classification": Step("logistic", {"C": 30.0}),
    "regression": Step("linear", {"alpha": 0.003}),
    "survival": Step("cox", {"alpha": 0.003}),
}


@dataclass(frozen=True)
class Reference:
    plan: Plan
    samples: FeatureTable
    is_primary: bool = False


def references(
    primary: Plan, design: Design, settings: TrainSettings, samples: FeatureTable
) -> Iterator[Reference]:
    """A model on the site, on each part of the data, and on each reference predictor."""
    table, how = samples.table, settings.incremental
    step = _PLAIN[settings.kind]
    if isinstance(how, Incremental):
        step = how.model_for.get(settings.kind, how.model)
    models = {target: _simple(one, step) for target, one in primary.models.items()}

    def simple(name: str, columns: pd.DataFrame) -> Reference:
        plan = Plan(name, models, "none", design.subtypes)
        features = parse_features(columns.columns.difference(list(samples.features)), ())
        own = replace(samples, table=columns, features={**samples.features, **features}, crops=None)
        return Reference(plan, own)

    # This is a check for confounding, so it does not depend on `incremental`.
    if samples.sites.nunique() > 1 and settings.validation.name != "sites":
        common = samples.sites.value_counts().index[:MAX_CATEGORIES]
        yield simple(SITE_ALONE, samples.sites.where(samples.sites.isin(common)).to_frame("site"))
    if not isinstance(how, Incremental):
        return
    chosen = parts(how.parts, samples.columns)
    if how.refit_primary:
        yield from (Reference(plan, samples, is_primary=True) for plan in refits(primary, chosen))
    else:
        for name, groups in chosen.items():
            yield simple(name, table[kept_columns(samples.columns, groups)])
    for name in design.reference_predictors:
        yield simple(f"{name} alone", design.reference_predictors.loc[table.index, [name]])
    if (chosen or design.reference_predictors.shape[1]) and not how.refit_primary:
        yield simple(ALL_FEATURES, table)


def parts(kinds: Sequence[str], features: Sequence[Feature]) -> dict[str, Groups]:
    """The parts of the data that these features have, by their names in the report."""
    branches = {feature.branch for feature in features}
    channels = list(dict.fromkeys(f.channel for f in features if "channel" in f.groups))
    sizes = {
        size: [f.name for f in features if f.measure in names] for size, names in _SIZES.items()
    }
    known = {
        "size": {f"mask {size} alone": Groups((n[0],)) for size, n in sizes.items() if n},
        "channels": {f"{c} alone": Groups((str(c),)) for c in channels if len(channels) > 1},
    }
    if "clinical" in branches:
        known["clinical"] = {"clinical alone": Groups(("clinical",))}
        known["imaging"] = {"imaging alone": Groups(without=("clinical",))}
        if volume := sizes["volume"][:1]:
            known["clinical_size"] = {"clinical and volume": Groups(("clinical", *volume))}
    if "ith" in branches:
        known["ith"] = {"ITH alone": Groups(("ith",))}
        known["no_ith"] = {NO_ITH: Groups(without=("ith",))}
    for branch in branches & {RINGS, HABITATS}:
        known[branch] = {
            f"all but the {branch}": Groups(without=(branch,)),
            f"{branch} alone": Groups((branch,)),
        }
    if any(feature.delta for feature in features):
        known["delta"] = {
            "first scan alone": Groups(without=(DELTA,)),
            "change alone": Groups((DELTA,)),
        }
    return {name: groups for kind in kinds for name, groups in known.get(kind, {}).items()}


def with_members(plan: Plan, chosen: Mapping[str, Collection[str]]) -> Plan:
    """The plan with only the members that were chosen, so that parts differ only in data."""
    models = {}
    for target, model in plan.models.items():
        members = {name: model.model.members[name] for name in chosen[target]}
        models[target] = replace(model, model=replace(model.model, members=members))
    return replace(plan, models=models)


def refits(primary: Plan, chosen: Mapping[str, Groups]) -> list[Plan]:
    """The primary model on each part. model=best chose in each fold, so is refitted on all too."""
    if chosen and any(model.model.method == "best" for model in primary.models.values()):
        chosen = {ALL_FEATURES: Groups(), **chosen}
    return [_on_part(primary, name, groups) for name, groups in chosen.items()]


def _on_part(primary: Plan, name: str, part: Groups) -> Plan:
    """The primary model on one part of the data, still without the groups that it leaves out."""

    def narrowed(own: Groups) -> Groups:
        return replace(own, only=part.only or own.only, without=(*own.without, *part.without))

    models = {t: replace(one, groups=narrowed(one.groups)) for t, one in primary.models.items()}
    return replace(primary, name=name, models=models)


def _simple(model: ModelSettings, step: Step) -> ModelSettings:
    return replace(
        model,
        model=EnsembleSettings(step.name, "voting", {step.name: step}),
        cnn=None,
        groups=Groups(),
        harmonize=Off("none"),
        select=(),
        # Otherwise a weak model mostly predicts its fold's class shares, which, pooled over the
        # folds, gives an AUC below chance that anything would beat.
        balance=Balance("weights" if model.outcome.outputs > 1 else "none"),
        search=Search("none"),
        calibration="none",
        # Only its ranking is used, so the calibration of a survival model can be rough.
        inner_folds=2 if model.outcome.recalibrated else model.inner_folds,
    )
