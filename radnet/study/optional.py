"""Names that end in "?", which an experiment uses if the user's table has them."""

from dataclasses import replace

from radnet.cohort.outcome import read_outcome
from radnet.cohort.reading.identifiers import read_patients
from radnet.cohort.reading.sheet import Sheet
from radnet.settings.commands import TrainSettings

# With fewer, some inner fold of some round has no patient of the class to learn from.
FEWEST_PER_CLASS = 5


def settled(sheet: Sheet, settings: TrainSettings) -> tuple[TrainSettings, list[str]]:
    """The settings with no optional target or clinical column, and what was left out."""
    warnings, targets, ignore = [], [], list(settings.data.ignore)
    for text in settings.targets:
        name = _optional(sheet, text)
        if name is None or not (reason := _cannot_learn(sheet, name)):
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
    return replace(settings, target=tuple(targets), data=data), warnings


def _optional(sheet: Sheet, text: str) -> str | None:
    """The name, unless it is required. A header may itself end in a question mark."""
    return text[:-1] if text.endswith("?") and not sheet.find(text) else None


def _cannot_learn(sheet: Sheet, target: str) -> str | None:
    if not sheet.find(target):
        return "the table has no such column"
    counts = read_patients(sheet).groupby(read_outcome(sheet, target)).nunique()
    if len(counts) > 1 and counts.min() >= FEWEST_PER_CLASS:
        return None
    found = ", ".join(f"{name}: {count}" for name, count in counts.items()) or "none"
    return f"it needs {FEWEST_PER_CLASS} patients in each of its classes, and has {found}"
