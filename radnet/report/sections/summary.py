"""What the report opens with: the headline figures, and what they mean in plain words."""

from collections.abc import Iterator

import pandas as pd

from radnet.evaluation.tables import ALL_FEATURES, SITE_ALONE
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.data import ReportData
from radnet.report.names import feature_name, word
from radnet.report.text import NAMES, number, outcome_notes, readable, with_article, with_interval
from radnet.text import listed

# Below this many cases of a class or events, one case moves the metric by several hundredths.
_FEW_CASES = 10


def cards(report: ReportData) -> Iterator[tuple[str, str, str]]:
    for row in report.headline(model=report.model).itertuples():
        interval = f"{row.low:.2f} to {row.high:.2f}; " if pd.notna(row.low) else ""
        of = f" of {row.target}" * (len(report.targets) > 1)
        what = f"{readable(row.metric)}{of}: {readable(row.split)}"
        yield what, number(row.value), interval + report.counts(row.target, row.split)
    if len(dice := report.dice):
        lesion = dice.iloc[:, 0]
        detail = f"automatic masks of {lesion.count()} cases"
        yield f"Mean Dice: {word(lesion.name)}", number(lesion.mean(), 2), detail


def paragraphs(report: ReportData) -> Iterator[str]:
    yield from outcome_notes(report.read_as or report.chain.outcomes)
    if not report.targets:
        yield "The model was fitted on every case, so nothing here says how well it predicts."
    for target in report.targets:
        yield " ".join(
            [
                performance(report, target),
                *_hazards(report, target),
                *_against_training(report, target),
                *_explanations(report, target),
            ]
        )


def performance(report: ReportData, target: str, held_out: bool = True) -> str:
    """How well the model did in each part of the cohort, and what it did and did not beat."""
    rows = report.headline(target=target, model=report.model)
    if not held_out:
        rows = rows[rows["split"] == CROSS_VALIDATED]
    sentences = []
    for place, row in enumerate(rows.itertuples()):
        scored = report.primary(target, row.split)
        useful = row.low > scored.outcome.chance
        verdict = "better than chance" if useful else "not clearly better than chance"
        claim = f"{report.model} predicts {target} with {with_article(row.metric)} of"
        claim = f"its {readable(row.metric)} is" if place else claim
        sentences.append(
            f"In {_part(row.split)} ({report.counts(target, row.split)}), {claim} "
            f"{with_interval(row.value, row.low, row.high)}, which is {verdict}."
        )
        count, what = scored.outcome.scarcest(scored.truth, scored.patients)
        if count < _FEW_CASES:
            sentences.append(f"With {count} {what}, that figure is rough.")
        if not place:
            sentences += _comparisons(report, target, row.split, useful)
    return " ".join(sentences)


def _comparisons(report: ReportData, target: str, split: str, useful: bool) -> Iterator[str]:
    """Against every baseline and simple model that was fitted, the defeats first."""
    groups: dict[str, list[str]] = {"is worse than": [], "does not clearly beat": [], "beats": []}
    metric = report.outcome.metric
    for table in ("comparisons", "incremental"):
        for row in report.rows(table, target=target, model=report.model, split=split).itertuples():
            beats = row.low > 0 and useful
            how = "beats" if beats else "is worse than" if row.high < 0 else "does not clearly beat"
            other = "a simple model on all features" if row.against == ALL_FEATURES else row.against
            groups[how].append(f"{other} ({number(getattr(row, f'{metric}_against'))})")
    for how, others in groups.items():
        if others:
            yield f"It {how} {listed(others, 'or' if 'not' in how else 'and')}."
    for row in report.rows(
        "reference_models", target=target, model=SITE_ALONE, split=split
    ).itertuples():
        yield f"Site alone gives {number(getattr(row, metric))}."


def _hazards(report: ReportData, target: str) -> Iterator[str]:
    rows = report.rows(
        "metrics", target=target, model=report.model, metric="proportional_hazards_p"
    )
    if parts := [_part(split) for split in rows.loc[rows["value"] < 0.05, "split"]]:
        yield (
            f"In {listed(parts)}, the risk's effect changes with time (p < 0.05), which the "
            "predicted curves do not allow for. Check the calibration at each horizon."
        )


def _against_training(report: ReportData, target: str) -> Iterator[str]:
    metric = report.outcome.metric
    for row in report.rows("against_cross_validation", target=target, metric=metric).itertuples():
        how = "not clearly different from"
        if row.difference_high < 0 or row.difference_low > 0:
            how = "lower than" if row.difference < 0 else "higher than"
        yield (
            f"The {readable(metric)} in {_part(row.split)} is {how} the model's own in "
            f"cross-validation, {with_interval(row.cv, row.cv_low, row.cv_high)}."
        )


def _part(split: str) -> str:
    if split not in NAMES:
        return split
    return "the " * (split != CROSS_VALIDATED) + readable(split).lower()


def _explanations(report: ReportData, target: str) -> Iterator[str]:
    if len(robust := report.rows("robust_features", target=target, model=report.model)):
        features = report.explained[report.model][target].features
        names = [feature_name(name, features) for name in robust.loc[robust["holds"], "feature"]]
        more = [f"{len(names) - 3} more"] * (len(names) > 3)
        yield (
            f"The explanations that hold up: {'; '.join(names[:3] + more)}."
            if names
            else "None of its explanations holds up under every change that was tried."
        )
