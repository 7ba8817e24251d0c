"""What the report opens with: the headline figures, and what they mean in plain words."""

from collections.abc import Iterator

import pandas as pd

from radnet.evaluation.tables import ALL_FEATURES, SITE_ALONE
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.data import ReportData
from radnet.report.names import feature_name, word
from radnet.report.text import NAMES, number, positive_classes, readable, with_interval
from radnet.text import listed

# Below this many cases of a class, one case moves the AUC by several hundredths.
_FEW_CASES = 10


def cards(report: ReportData) -> Iterator[tuple[str, str, str]]:
    for row in report.headline(model=report.model).itertuples():
        interval = f"{row.low:.2f} to {row.high:.2f}; " if pd.notna(row.low) else ""
        what = f"AUC{f' of {row.target}' * (len(report.targets) > 1)}: {readable(row.split)}"
        yield what, number(row.value), interval + report.counts(row.target, row.split)
    if len(dice := report.dice):
        lesion = dice.iloc[:, 0]
        detail = f"automatic masks of {lesion.count()} cases"
        yield f"Mean Dice: {word(lesion.name)}", number(lesion.mean(), 2), detail


def paragraphs(report: ReportData) -> Iterator[str]:
    yield from positive_classes(report.chain.outcomes)
    if not report.targets:
        yield "The model was fitted on every case, so nothing here says how well it predicts."
    for target in report.targets:
        yield " ".join(
            [
                performance(report, target),
                *_against_training(report, target),
                *_explanations(report, target),
            ]
        )


def performance(report: ReportData, target: str, held_out: bool = True) -> str:
    """How well the model did in each part of the cohort, and what it did and did not beat."""
    aucs = report.headline(target=target, model=report.model)
    if not held_out:
        aucs = aucs[aucs["split"] == CROSS_VALIDATED]
    sentences = []
    for place, row in enumerate(aucs.itertuples()):
        scored = report.primary(target, row.split)
        useful = row.low > scored.outcome.chance
        verdict = "better than chance" if useful else "not clearly better than chance"
        claim = "its AUC is" if place else f"{report.model} predicts {target} with an AUC of"
        sentences.append(
            f"In {_part(row.split)} ({report.counts(target, row.split)}), {claim} "
            f"{with_interval(row.value, row.low, row.high)}, which is {verdict}."
        )
        if (cases := scored.outcome.sizes(scored.truth)).min() < _FEW_CASES:
            sentences.append(f"With {cases.min()} cases of {cases.idxmin()}, that figure is rough.")
        if not place:
            sentences += _comparisons(report, target, row.split, useful)
    return " ".join(sentences)


def _comparisons(report: ReportData, target: str, split: str, useful: bool) -> Iterator[str]:
    """Against every baseline and simple model that was fitted, the defeats first."""
    groups: dict[str, list[str]] = {"is worse than": [], "does not clearly beat": [], "beats": []}
    for table in ("comparisons", "incremental"):
        for row in report.rows(table, target=target, model=report.model, split=split).itertuples():
            beats = row.low > 0 and useful
            how = "beats" if beats else "is worse than" if row.high < 0 else "does not clearly beat"
            other = "a simple model on all features" if row.against == ALL_FEATURES else row.against
            groups[how].append(f"{other} ({number(row.auc_against)})")
    for how, others in groups.items():
        if others:
            yield f"It {how} {listed(others, 'or' if 'not' in how else 'and')}."
    for row in report.rows(
        "reference_models", target=target, model=SITE_ALONE, split=split
    ).itertuples():
        yield f"Site alone gives {number(row.auc)}."


def _against_training(report: ReportData, target: str) -> Iterator[str]:
    for row in report.rows("against_cross_validation", target=target, metric="auc").itertuples():
        how = "not clearly different from"
        if row.difference_high < 0 or row.difference_low > 0:
            how = "lower than" if row.difference < 0 else "higher than"
        yield (
            f"The AUC in {_part(row.split)} is {how} the model's own in cross-validation, "
            f"{with_interval(row.cv, row.cv_low, row.cv_high)}."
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
