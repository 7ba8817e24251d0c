"""What the table says about a study, checked before any image is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from radnet.cohort.classes import class_key, order_classes, read_outcome
from radnet.cohort.follow_up import change_leaks, complete_patients, follow_up_warnings
from radnet.cohort.leaks import with_patients
from radnet.cohort.outcome import AnyOutcome, Classes, Regression, Survival
from radnet.cohort.predictors import Predictors, choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.identifiers import read_patients
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader
from radnet.cohort.split import TRAIN, Split, make_split
from radnet.cohort.table import Cohort, read_cohort, read_columns, read_subgroups
from radnet.cohort.truth import (
    comparable_values,
    outcome_warnings,
    read_numbers,
    read_survival,
    require_spread,
)
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.estimators.chain import SUBTYPE, Subtypes, true_subtypes
from radnet.estimators.settings import InputLayout
from radnet.execution.cache import Cache
from radnet.pipeline.cohorts import demo_table, open_sheet
from radnet.pipeline.delta import paired
from radnet.settings.commands import CohortSettings, Incremental, TrainSettings
from radnet.settings.unused import is_typed

# With fewer, some inner fold has no patient of the class to learn from.
FEWEST_PER_CLASS = 5


@dataclass(frozen=True)
class Design:
    outcomes: tuple[AnyOutcome, ...]
    subtypes: Subtypes
    all_ids: pd.Index
    # The cases that have at least one outcome.
    cohort: Cohort
    # Each outcome's columns, and the subtype if there is one.
    truth: pd.DataFrame
    split: Split
    protocol: Protocol | None
    predictors: Predictors
    clinical: tuple[str, ...]
    # Columns that are read for the report, whether or not a model may use them.
    described: pd.DataFrame
    subgroups: pd.DataFrame
    reference_predictors: pd.DataFrame
    # These name no case, and stay with the model.
    model_warnings: tuple[StudyWarning, ...]
    warnings: tuple[StudyWarning, ...]

    @property
    def targets(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes]

    @property
    def layout(self) -> InputLayout:
        if self.protocol is None:
            return InputLayout(self.clinical)
        return InputLayout(
            self.clinical, tuple(self.protocol.channels), tuple(self.protocol.regions)
        )


def cohort_sheet(settings: CohortSettings, cache: Cache) -> Sheet | None:
    """The user's table or the demo's, or None where the cases are in folders."""
    data, source = settings.data, settings.source
    if source is None and data.demo is None:
        raise InputError("Name the cohort table: data.table=cohort.csv.")
    if source is not None and data.demo is not None:
        raise InputError(
            "Your own cases are given, but data is still demo. Say what they are: data=glioma, "
            "lung_nodule, pet_ct, table or your own YAML file."
        )
    if source is None and data.demo is not None:
        source = demo_table(data.demo, cache)
    return open_sheet(source, data.id, data.patient)


def read_design(sheet: Sheet, settings: TrainSettings) -> Design:
    settings, left_out = without_optional(sheet, settings)
    data, targets, protocol = settings.data, settings.targets, settings.protocol()
    predictors = choose_predictors(
        sheet, protocol, targets, data.clinical, data.ignore, data.features, settings.event
    )
    everyone = read_cohort(sheet, protocol, predictors.numeric)
    outcome, truth = read_truth(sheet, settings)
    truth = truth.dropna(how="all")
    known = {*predictors.named, *predictors.ignored, *map(sheet.find, truth)}
    shared = comparable_values(outcome, truth.iloc[:, 0])
    everyone, joined = with_patients(sheet, everyone, shared, protocol, known)
    clinical = tuple(sheet.require(name, "listed in data.clinical") for name in data.clinical)
    rows = paired(sheet, everyone, settings.features.change, clinical)
    truth, unpaired_too = complete_patients(rows, truth)
    cohort = rows.subset(truth.index)
    outcomes = (outcome,) if outcome else _classes(truth, cohort, settings)
    _refuse_unused(settings, outcomes, cohort)
    leaks = [w for one in outcomes for w in outcome_warnings(one, truth, cohort, predictors.named)]
    leaks += [w for one in outcomes for w in change_leaks(one, truth, cohort, predictors.named)]
    if settings.chain.upstream == "labels" and len(targets) > 1:
        message = (
            "Ablation: each link was given the true classes of the links before it. A new patient "
            "has none, so the figures are better than prediction will be."
        )
        leaks.append(StudyWarning("leak", message))
    split = make_split(cohort, truth, outcomes, settings.validation, settings.seed)
    if isinstance(outcome, Survival):
        training = outcome.encode(truth.loc[split.training])
        outcomes = (outcome.followed_in(training, settings.horizons),)
    if subtypes := _subtypes(settings.chain.subtypes or {}, outcomes):
        truth = truth.assign(**{SUBTYPE: true_subtypes(truth, subtypes)})
    subgroups, variables = read_subgroups(sheet, settings.subgroups, targets, cohort.pairs)
    timing = follow_up_warnings(cohort, outcomes, unpaired_too)
    alone = _reference_predictors(sheet, settings, list(truth))
    return Design(
        outcomes=outcomes,
        subtypes=subtypes,
        all_ids=everyone.ids,
        cohort=cohort,
        truth=truth,
        split=split,
        protocol=protocol,
        predictors=predictors,
        clinical=clinical,
        described=cohort.predictors[list(clinical)].join(
            variables.drop(columns=list(clinical), errors="ignore")
        ),
        subgroups=subgroups,
        reference_predictors=cohort.pairs.filled(alone) if cohort.pairs else alone,
        model_warnings=tuple(leaks),
        warnings=(*left_out, *leaks, *joined, *timing),
    )


def _reference_predictors(
    sheet: Sheet, settings: TrainSettings, outcomes: list[str]
) -> pd.DataFrame:
    """A preset's are skipped where the table lacks them, or they are this study's outcome."""
    wanted = settings.incremental.columns if isinstance(settings.incremental, Incremental) else ()
    own, numbers = set(map(sheet.find, outcomes)), NumberReader(sheet)
    for name in wanted if is_typed(settings.typed, "incremental.columns") else ():
        if sheet.require(name, "listed in incremental.columns") in own:
            raise InputError(f"incremental.columns lists {name!r}, which is the outcome.")
    columns = [name for name in map(sheet.find, wanted) if name and name not in own]
    return read_columns(sheet, {name: numbers.is_numeric(name) for name in columns})


def read_truth(
    sheet: Sheet, settings: TrainSettings
) -> tuple[Regression | Survival | None, pd.DataFrame]:
    """The outcome and its columns. Classes are None, since their order depends on the split."""
    if settings.kind == "classification":
        return None, pd.DataFrame({name: read_outcome(sheet, name) for name in settings.targets})
    (target,) = settings.targets
    outcome: Regression | Survival
    if settings.event is None:
        outcome, truth = Regression(target), read_numbers(sheet, target).to_frame(target)
    else:
        outcome, truth = read_survival(sheet, target, settings.event, settings.event_value)
    require_spread(target, truth[target])
    return outcome, truth


def _classes(
    truth: pd.DataFrame, cohort: Cohort, settings: TrainSettings
) -> tuple[AnyOutcome, ...]:
    positive = [*settings.positive, *(name.removesuffix("?") for name in settings.positive)]
    # Outcomes that a split column holds out must not decide which class is the rarer.
    counted = None if cohort.splits is None else cohort.ids[cohort.splits == TRAIN]
    outcomes = [Classes(t, order_classes(t, truth[t], positive, counted)) for t in settings.targets]
    known = {class_key(name) for one in outcomes if one.binary for name in one.classes}
    for name in settings.positive:
        if class_key(name) not in known and not name.endswith("?"):
            listed = "; ".join(f"{one.name} has {', '.join(one.classes)}" for one in outcomes)
            raise InputError(f"positive={name} is not one of a target's two classes: {listed}.")
    return tuple(outcomes)


def _refuse_unused(settings: TrainSettings, outcomes: Sequence[AnyOutcome], cohort: Cohort) -> None:
    """The settings that this table leaves without effect."""
    if (
        settings.threshold != 0.5
        and "threshold" in settings.typed
        and not any(one.binary for one in outcomes)
    ):
        raise InputError(
            "threshold is for two classes. Of more, the most probable one is predicted."
        )
    shares = settings.typed.keys() & {"validation.test_share", "validation.validation_share"}
    if settings.typed.get("validation") in ("three_way", "seventy_thirty"):
        shares.add("validation")
    if shares and settings.validation.name == "holdout" and cohort.splits is not None:
        key = min(shares)
        raise InputError(
            f"{key}={settings.typed[key]} holds patients out at random, and so would overrule "
            "the table's split column. Take out the setting or the column."
        )


def _subtypes(wanted: Subtypes, outcomes: Sequence[AnyOutcome]) -> Subtypes:
    """The subtypes in the table's own spelling, or none unless the study has all their classes."""
    spelling = {
        (fold(one.name), class_key(name)): (one.name, name)
        for one in outcomes
        for name in one.labels
    }
    keys = {
        k: [(fold(t), class_key(name)) for t, name in parts.items()] for k, parts in wanted.items()
    }
    is_target = any(one.name == SUBTYPE for one in outcomes)
    if is_target or not all(key in spelling for parts in keys.values() for key in parts):
        return {}
    return {name: dict(spelling[key] for key in parts) for name, parts in keys.items()}


def without_optional(
    sheet: Sheet, settings: TrainSettings
) -> tuple[TrainSettings, list[StudyWarning]]:
    """A target or clinical column that ends in "?" is used only if the table has it."""
    warnings, targets, ignore = [], [], list(settings.data.ignore)
    for text in settings.targets:
        name = _optional(sheet, text)
        if name is None or not (reason := _cannot_learn(sheet, name, settings.kind)):
            targets.append(name or text)
            continue
        warnings.append(f"The target {name} was left out: {reason}.")
        # An outcome must not turn into a feature of the others.
        ignore += [name] * bool(sheet.find(name))
    names = {text: _optional(sheet, text) for text in settings.data.clinical}
    absent = [name for name in names.values() if name and not sheet.find(name)]
    clinical = [name or text for text, name in names.items() if name not in absent]
    if absent:
        warnings.append(
            f"The model does without clinical columns that the table lacks: {', '.join(absent)}."
        )
    data = replace(settings.data, clinical=tuple(clinical), ignore=tuple(ignore))
    return replace(settings, target=tuple(targets), data=data), warnings_of("left_out", warnings)


def _optional(sheet: Sheet, text: str) -> str | None:
    """The name, unless it is required. A header may itself end in a question mark."""
    return text[:-1] if text.endswith("?") and not sheet.find(text) else None


def _cannot_learn(sheet: Sheet, target: str, task: str) -> str | None:
    if not sheet.find(target):
        return "the table has no such column"
    if task != "classification":
        return None
    counts = read_patients(sheet).groupby(read_outcome(sheet, target)).nunique()
    if len(counts) > 1 and counts.min() >= FEWEST_PER_CLASS:
        return None
    found = ", ".join(f"{name}: {count}" for name, count in counts.items()) or "none"
    return f"it needs {FEWEST_PER_CLASS} patients in each of its classes, and has {found}"
