"""What the table says about a study, checked before any image is read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from radnet.cohort.outcome import find_leaks, order_classes, repeated_rows
from radnet.cohort.protocol import Protocol
from radnet.cohort.sheet import Sheet, fold
from radnet.cohort.split import Split, make_split
from radnet.cohort.table import Cohort, choose_predictors, read_cohort, read_columns, read_outcome
from radnet.cohort.values import NumberReader
from radnet.errors import InputError
from radnet.models.chain import SUBTYPE, Subtypes, true_subtypes
from radnet.models.settings import Layout
from radnet.workflows.optional import settled
from radnet.workflows.settings import Incremental, TrainSettings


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
    predictors: dict[str, bool]
    clinical: tuple[str, ...]
    # Columns that are read for the report, whether or not a model may use them.
    described: pd.DataFrame
    subgroups: pd.DataFrame
    yardsticks: pd.DataFrame
    # These name no case, and stay with the model.
    model_warnings: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def outcomes(self) -> pd.DataFrame:
        return self.truth[list(self.classes)]

    @property
    def layout(self) -> Layout:
        if self.protocol is None:
            return Layout(self.clinical)
        return Layout(self.clinical, tuple(self.protocol.channels), tuple(self.protocol.regions))


def read_design(sheet: Sheet, settings: TrainSettings) -> Design:
    settings, left_out = settled(sheet, settings)
    data, targets, protocol = settings.data, settings.targets, settings.data.protocol()
    predictors = choose_predictors(sheet, protocol, targets, data.clinical, data.ignore)
    everyone = read_cohort(sheet, protocol, predictors)
    truth = pd.DataFrame({name: read_outcome(sheet, name) for name in targets}).dropna(how="all")
    classes = _classes(truth, settings)
    cohort = everyone.subset(truth.index)
    leaks = [text for name in targets for text in _leaks(name, truth[name].dropna(), cohort)]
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
        yardsticks=_read(sheet, filter(None, map(sheet.find, wanted))),
        model_warnings=tuple(leaks),
        warnings=(*left_out, *leaks, *repeated_rows(cohort)),
    )


def _classes(truth: pd.DataFrame, settings: TrainSettings) -> dict[str, tuple[str, ...]]:
    positive = [*settings.positive, *(name.removesuffix("?") for name in settings.positive)]
    classes = {name: order_classes(name, truth[name], positive) for name in settings.targets}
    known = {fold(name) for names in classes.values() for name in names}
    unknown = [n for n in settings.positive if fold(n) not in known and not n.endswith("?")]
    # The demo's own positive class means nothing for its other columns.
    if unknown and not settings.data.demo:
        raise InputError(f"positive={unknown[0]} is not a class. The classes are {classes}.")
    return classes


def _leaks(target: str, outcome: pd.Series, cohort: Cohort) -> list[str]:
    return find_leaks(target, outcome, cohort.subset(outcome.index))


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
    spelling = {(fold(t), fold(name)): (t, name) for t, names in classes.items() for name in names}
    keys = {k: [(fold(t), fold(name)) for t, name in parts.items()] for k, parts in wanted.items()}
    if SUBTYPE in classes or not all(key in spelling for parts in keys.values() for key in parts):
        return {}
    return {name: dict(spelling[key] for key in parts) for name, parts in keys.items()}
