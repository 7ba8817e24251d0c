"""From settings to the models that a run fits."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from pydantic import TypeAdapter

from radnet.cohort.outcome import AnyOutcome
from radnet.cohort.reading.headers import column_key
from radnet.errors import InputError, MissingExtraError
from radnet.estimators.chain import Plan
from radnet.estimators.estimator import check_steps
from radnet.estimators.learners import learner_class
from radnet.estimators.preprocessing.selection import Selector
from radnet.estimators.settings import (
    CombatSettings,
    EnsembleSettings,
    FlatStep,
    Groups,
    Harmonize,
    InputLayout,
    ModelSettings,
    Step,
)
from radnet.features.radiomics.catalogue import IMAGE_TYPES
from radnet.features.radiomics.names import filter_name
from radnet.registry import find_class, parse
from radnet.settings.commands import Link, TrainSettings
from radnet.settings.unused import members_of
from radnet.study.design import Design


def model_plans(design: Design, settings: TrainSettings) -> list[Plan]:
    """The primary model, then the baselines, each of which serves every link of a chain."""
    if design.protocol is None and settings.deep.name != "none":
        raise InputError(f"deep={settings.deep.name} needs images, and there are no channels.")
    # An experiment's links stay in the settings when the user names fewer targets.
    usual = {target for classes in (settings.chain.subtypes or {}).values() for target in classes}
    if unknown := settings.links.keys() - {*design.targets, *usual}:
        raise InputError(f"links names {unknown.pop()!r}, which is not a target.")
    links = {outcome: settings.links.get(outcome.name, Link()) for outcome in design.outcomes}
    choices = [links]
    choices += [
        {k: replace(v, model=name) for k, v in links.items()} for name in settings.baselines
    ]
    plans: dict[str, Plan] = {}
    for choice in choices:
        models = {
            outcome.name: model_settings(settings, outcome, design.layout, link)
            for outcome, link in choice.items()
        }
        name = "+".join(dict.fromkeys(one.model.name for one in models.values()))
        # A baseline may be the primary model's classifier with other settings.
        if name in plans and plans[name].models != models:
            name += " (baseline)"
        plans.setdefault(name, Plan(name, models, settings.chain.upstream, design.subtypes))
    if isinstance(combat := settings.harmonize, CombatSettings):
        training = design.cohort.subset(design.split.training)
        if (training.patients.groupby(training.sites).nunique() >= combat.smallest_site).sum() < 2:
            raise InputError(
                f"harmonize={combat.name} needs a site column with two sites of at least "
                f"{combat.smallest_site} training patients (harmonize.smallest_site)."
            )
    # An experiment may ask for these, though the user did not.
    for_classes = settings.balance.name != "none" or settings.calibration != "none"
    if settings.kind != "classification" and (for_classes or settings.threshold != 0.5):
        raise InputError(
            f"balance, calibration and threshold are for classes, and this study is "
            f"{settings.kind}. Give balance=none calibration=none, and no threshold."
        )
    if settings.search.name == "bayesian" and find_spec("optuna") is None:
        raise MissingExtraError("search=bayesian", "bayesian")
    for plan in plans.values():
        for one in plan.models.values():
            check_steps(one)
    return list(plans.values())


def model_settings(
    settings: TrainSettings, outcome: AnyOutcome, layout: InputLayout, link: Link
) -> ModelSettings:
    steps = settings.select
    if link.select is not None:
        wanted = [name for name in link.select if name != "none"]
        steps = {name: _named(settings.selectors, name, "selection step") for name in wanted}
    model = _named(settings.models, link.model, "classifier") if link.model else settings.model
    spaces = [
        model.get("space"),
        settings.baselines,
        *(step.get("space") for step in steps.values()),
    ]
    if "implementation" in model and settings.search.name != "none" and not any(spaces):
        raise InputError(f"search={settings.search.name} needs model.space, the values to try.")
    return ModelSettings(
        model=_model(model, settings, outcome.task),
        cnn=settings.cnn and settings.cnn.resolved(settings.device),
        groups=Groups(
            settings.groups["only"] if link.only is None else link.only,
            (*settings.groups["without"], *link.without),
            _filter(link),
        ),
        harmonize=_harmonize(settings.harmonize, layout),
        select=tuple(_selector(name, values) for name, values in steps.items()),
        select_clinical=settings.select_clinical,
        balance=settings.balance,
        search=settings.search,
        calibration=settings.calibration,
        threshold=settings.threshold,
        inner_folds=settings.inner_folds,
        inner_repeats=settings.inner_repeats,
        layout=layout,
        outcome=outcome,
        seed=settings.seed,
    )


def _harmonize(harmonize: Harmonize, layout: InputLayout) -> Harmonize:
    """With the covariates in the table's own spelling."""
    if not isinstance(harmonize, CombatSettings):
        return harmonize
    spelling, covariates = {column_key(name): name for name in layout.clinical}, []
    for name in harmonize.covariates:
        if column := spelling.get(column_key(name), spelling.get(column_key(name.rstrip("?")))):
            covariates.append(column)
        elif not name.endswith("?"):
            raise InputError(f"harmonize.covariates has {name!r}, which data.clinical lacks.")
    return replace(harmonize, covariates=tuple(covariates))


def _filter(link: Link) -> str | None:
    """As it stands in the features' names."""
    if link.filter is None:
        return None
    if link.filter not in IMAGE_TYPES:
        raise InputError(f"There is no filter {link.filter!r}. Use {', '.join(IMAGE_TYPES)}.")
    return filter_name(link.filter)


def _model(values: dict[str, Any], settings: TrainSettings, task: str) -> EnsembleSettings:
    if members := members_of(values, task):
        values = {k: v for k, v in values.items() if k != "members_for"} | {"members": members}
    if "members" not in values:
        name = values["name"]
        member = values | {"name": "estimator"} if "implementation" in values else values
        values = {"name": name, "method": "voting", "members": {name: member}}
    elif not isinstance(values["members"], dict):
        simple = {name: one for name, one in settings.models.items() if "members" not in one}
        names = values["members"] if isinstance(values["members"], list) else [values["members"]]
        values = values | {"members": {name: _named(simple, name, "member") for name in names}}
    ensemble = parse(EnsembleSettings, values, "model.")
    steps = {
        key: replace(step, implementation=learner_class(step.name))
        if step.implementation is None
        else step
        for key, step in ensemble.members.items()
    }
    return replace(ensemble, members=steps)


def _selector(name: str, values: dict[str, Any]) -> Step:
    kind = find_class(Selector, name, "selection step")
    return TypeAdapter(FlatStep).validate_python({**values, "name": name, "implementation": kind})


def _named(options: dict[str, dict[str, Any]], name: str, what: str) -> dict[str, Any]:
    if name not in options:
        raise InputError(f"There is no {what} {name!r}. Choose from {', '.join(options)}.")
    return options[name]
