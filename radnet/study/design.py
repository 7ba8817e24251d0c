"""What the table says about a study, checked before any image is read."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from radnet.cohort.leaks import find_leaks, join_repeated_rows
from radnet.cohort.outcome import class_key, order_classes, read_outcome
from radnet.cohort.patients import implied_patients, refuse_repeating
from radnet.cohort.predictors import Predictors, choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader
from radnet.cohort.split import TRAIN, Split, make_split
from radnet.cohort.table import RESERVED, Cohort, read_cohort, read_columns
from radnet.errors import InputError
from radnet.estimators.chain import SUBTYPE, Subtypes, true_subtypes
from radnet.estimators.settings import InputLayout
from radnet.settings.commands import Incremental, TrainSettings
from radnet.settings.unused import is_typed
from radnet.study.optional import settled


@dataclass(frozen=True)
class Design:
    # Target to its classes.
    classes: Mapping[str, tuple[str, ...]]
    subtypes: Subtypes
    all_ids: pd.Index
    # The cases that have at least one outcome.
    cohort: Cohort
    # A column for each target, and for the subtype if there is one.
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
    model_warnings: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def outcomes(self) -> pd.DataFrame:
        return self.truth[list(self.classes)]

    @property
    def layout(self) -> InputLayout:
        if self.protocol is None:
            return InputLayout(self.clinical)
        return InputLayout(
            self.clinical, tuple(self.protocol.channels), tuple(self.protocol.regions)
        )


def read_design(sheet: Sheet, settings: TrainSettings) -> Design:
    settings, left_out = settled(sheet, settings)
    data, targets, protocol = settings.data, settings.targets, settings.protocol()
    predictors = choose_predictors(
        sheet, protocol, targets, data.clinical, data.ignore, data.features
    )
    everyone = read_cohort(sheet, protocol, predictors.numeric)
    truth = pd.DataFrame({name: read_outcome(sheet, name) for name in targets}).dropna(how="all")
    known = {*predictors.named, *predictors.ignored, *map(sheet.find, targets)}
    everyone, joined = with_patients(sheet, everyone, truth.iloc[:, 0], protocol, known)
    cohort = everyone.subset(truth.index)
    classes = _classes(truth, cohort, settings)
    _refuse_unused(settings, classes, cohort)
    leaks = []
    for name, outcome in truth.items():
        outcome = outcome.dropna()
        leaks += find_leaks(name, outcome, cohort.subset(outcome.index), predictors.named)
    if settings.chain.upstream == "labels" and len(targets) > 1:
        leaks.append(
            "Ablation: each link was told the true classes of the links before it. A new patient "
            "has none, so the figures are better than prediction will be."
        )
    split = make_split(cohort, truth, settings.validation, settings.seed)
    if subtypes := _subtypes(settings.chain.subtypes or {}, classes):
        truth = truth.assign(**{SUBTYPE: true_subtypes(truth, subtypes)})
    clinical = tuple(sheet.require(name, "listed in data.clinical") for name in data.clinical)
    subgroups, variables = _subgroups(sheet, settings.subgroups)
    wanted = settings.incremental.columns if isinstance(settings.incremental, Incremental) else ()
    if is_typed(settings.typed, "incremental.columns"):
        wanted = tuple(sheet.require(name, "listed in incremental.columns") for name in wanted)
    return Design(
        classes=classes,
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
        reference_predictors=_read(sheet, filter(None, map(sheet.find, wanted))),
        model_warnings=tuple(leaks),
        warnings=(*left_out, *leaks, *joined),
    )


def with_patients(
    sheet: Sheet,
    cohort: Cohort,
    outcome: pd.Series | None,
    protocol: Protocol | None,
    known: Collection[str | None],
) -> tuple[Cohort, list[str]]:
    """The cohort with all that shows two cases to be one patient's, and what to say about that.

    The user has said what the `known` columns are, so none of them is taken for an identifier.
    """
    said = []
    patients = implied_patients(sheet, cohort.patients, outcome)
    if (joined := patients.duplicated() & ~cohort.patients.duplicated()).any():
        second = joined.idxmax()
        first = patients.eq(patients[second]).idxmax()
        said.append(
            f"The table does not name every case's patient, and {first} and {second} seem to be "
            "one patient's. Such cases stay together in every split. If each case is another "
            "patient, name the cases' column as data.patient."
        )
        cohort = replace(cohort, patients=patients)
    own = (*RESERVED, *(protocol.channels if protocol else ()))
    refuse_repeating(sheet, cohort.patients, outcome, {*known, *map(sheet.find, own)})
    patients, repeats = join_repeated_rows(cohort)
    return replace(cohort, patients=patients), [*said, *repeats]


def _classes(
    truth: pd.DataFrame, cohort: Cohort, settings: TrainSettings
) -> dict[str, tuple[str, ...]]:
    positive = [*settings.positive, *(name.removesuffix("?") for name in settings.positive)]
    # Outcomes that a split column holds out must not decide which class is the rarer.
    counted = None if cohort.splits is None else cohort.ids[cohort.splits == TRAIN]
    classes = {t: order_classes(t, truth[t], positive, counted) for t in settings.targets}
    known = {class_key(name) for names in classes.values() if len(names) == 2 for name in names}
    for name in settings.positive:
        if class_key(name) not in known and not name.endswith("?"):
            listed = "; ".join(f"{t} has {', '.join(names)}" for t, names in classes.items())
            raise InputError(f"positive={name} is not one of a target's two classes: {listed}.")
    return classes


def _refuse_unused(
    settings: TrainSettings, classes: Mapping[str, tuple[str, ...]], cohort: Cohort
) -> None:
    """The settings that this table leaves without effect."""
    if (
        settings.threshold != 0.5
        and "threshold" in settings.typed
        and min(map(len, classes.values())) > 2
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


def _read(sheet: Sheet, columns: Iterable[str]) -> pd.DataFrame:
    numbers = NumberReader(sheet)
    return read_columns(sheet, {column: numbers.is_numeric(column) for column in columns})


def _subgroups(sheet: Sheet, wanted: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each case's level in each grouping, and the columns that those come from."""
    groups, variables = _read(sheet, []), _read(sheet, [])
    for text in wanted:
        parts = re.fullmatch(r"(.+?)(?:>\s*(-?\d+\.?\d*))?(\?)?", text.strip())
        name, cut, optional = parts.groups() if parts else (text, None, None)
        try:
            column = sheet.require(name.strip(), "listed in subgroups")
            values = variables[column] = read_columns(sheet, {column: bool(cut)})[column]
        except InputError:
            if optional:
                continue
            raise
        if cut:
            levels = (values > float(cut)).map({True: f"over {cut}", False: f"{cut} or less"})
            values = levels.where(values.notna())
        groups[column] = values
    return groups, variables


def _subtypes(wanted: Subtypes, classes: Mapping[str, tuple[str, ...]]) -> Subtypes:
    """The subtypes in the table's own spelling, or none unless the study has all their classes."""
    spelling = {
        (fold(t), class_key(name)): (t, name) for t, names in classes.items() for name in names
    }
    keys = {
        k: [(fold(t), class_key(name)) for t, name in parts.items()] for k, parts in wanted.items()
    }
    if SUBTYPE in classes or not all(key in spelling for parts in keys.values() for key in parts):
        return {}
    return {name: dict(spelling[key] for key in parts) for name, parts in keys.items()}
