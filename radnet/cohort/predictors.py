"""Which of a table's columns a model may use, and why not the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from radnet.cohort.protocol import Protocol
from radnet.cohort.reading import bookkeeping
from radnet.cohort.reading.headers import column_key, names_patients
from radnet.cohort.reading.identifiers import case_column, patient_column
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader, is_fraction
from radnet.cohort.table import RESERVED, other_mask_columns
from radnet.errors import InputError


@dataclass(frozen=True)
class Predictors:
    # The columns that a model may use, and whether each is numeric.
    numeric: dict[str, bool]
    # Every column of the table, with why it is or is not among those.
    reasons: dict[str, str]
    # The columns that the user named in full as predictors, and those to be ignored.
    named: frozenset[str]
    ignored: frozenset[str]
    # Those that radnet left out by its own rules.
    left_out: tuple[str, ...]


def choose_predictors(
    sheet: Sheet,
    protocol: Protocol | None,
    targets: Sequence[str],
    clinical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    features: Sequence[str] = (),
    event: str | None = None,
) -> Predictors:
    """With images, the clinical columns. Without, also every column of measurements.

    `features` narrows those down. A column that is named in full is used whatever it holds.
    """
    reasons = _roles(sheet, protocol, targets)
    if event:
        reasons[sheet.require(event, "the event")] = "the event"
    wanted = matching_columns(sheet, features, "data.features")
    ignored = matching_columns(sheet, ignore, "data.ignore")
    named = {column: "data.features" for column in map(sheet.find, features) if column}
    named |= {sheet.require(name, "listed in data.clinical"): "data.clinical" for name in clinical}
    for column, setting in named.items():
        if column in reasons:
            raise InputError(
                f"{setting} lists {column!r}, which is {reasons[column]} and cannot be a predictor."
            )
        if column in map(sheet.find, ignore):
            raise InputError(f"{setting} and data.ignore both list {column!r}. Keep it in one.")
    numbers = NumberReader(sheet)
    kinds = ("predicted", "prob", *("risk", "risk_group", "survival") * bool(event))
    predictions = tuple(f"{kind}_{column_key(t)}_" for kind in kinds for t in targets)
    numeric = {}
    ids = dict.fromkeys((case_column(sheet), patient_column(sheet)))
    left_out = [name for name in ids if name and column_key(name) not in RESERVED]
    for column in (column for column in sheet.cells if column not in reasons):
        if column in named:
            numeric[column], reasons[column] = numbers.is_numeric(column), f"in {named[column]}"
        elif column in ignored:
            reasons[column] = "in data.ignore"
        elif protocol or (features and column not in wanted):
            reasons[column] = f"not in {'data.clinical' if protocol else 'data.features'}"
        elif reason := _no_measurement(column, numbers, predictions):
            reasons[column] = reason
            left_out.append(column)
        else:
            numeric[column], reasons[column] = True, "a column of measurements"
    if protocol is None and not numeric:
        raise InputError(f"{sheet.name} has no column of measurements to use as a feature.")
    in_order = {column: reasons[column] for column in sheet.cells}
    return Predictors(numeric, in_order, frozenset(named), frozenset(ignored), tuple(left_out))


def _roles(sheet: Sheet, protocol: Protocol | None, targets: Sequence[str]) -> dict[str, str]:
    """The columns that serve another purpose."""
    roles = {sheet.find(name): "a reserved column" for name in RESERVED}
    roles |= dict.fromkeys(other_mask_columns(sheet), "a reserved column")
    channels = protocol.channels if protocol else ()
    roles |= {sheet.find(name): "a channel's images" for name in channels}
    roles |= {patient_column(sheet): "the patient's id", case_column(sheet): "the case's id"}
    roles |= {sheet.require(target, "the target"): "the target" for target in targets}
    return {column: role for column, role in roles.items() if column}


def matching_columns(sheet: Sheet, patterns: Iterable[str], setting: str) -> set[str]:
    """The columns with these names, in which * stands for any text."""
    columns = set()
    for pattern in patterns:
        if "*" not in pattern or sheet.find(pattern):
            columns.add(sheet.require(pattern, f"listed in {setting}"))
            continue
        key = column_key(pattern).replace("[", "[[]")
        if not (found := {name for name in sheet.cells if fnmatchcase(column_key(name), key)}):
            raise InputError(f"{setting} has {pattern!r}, which no column of {sheet.name} matches.")
        columns |= found
    return columns


def _no_measurement(column: str, numbers: NumberReader, predictions: tuple[str, ...]) -> str | None:
    if f"{column_key(column)}_".startswith(predictions):
        return "a model's prediction of the target"
    if reason := bookkeeping.by_name(column):
        return reason
    if names_patients(column):
        return "an identifier"
    # The first cell settles the usual column.
    if is_fraction(numbers.sheet.first_cell(column)):
        return None
    if not numbers.has_numbers(column):
        return "text; data.clinical takes it as categories"
    values = NumberReader(numbers.sheet, bad_lines={}).read(column)
    return bookkeeping.by_values(column, values.to_numpy())
