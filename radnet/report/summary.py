"""What the report opens with: the headline figures, and what they mean in plain words."""

from collections.abc import Iterator

import pandas as pd

from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.names import feature_name, word
from radnet.report.results import ALL_FEATURES, SITE_ALONE, Results
from radnet.report.text import NAMES, number, positive_classes, readable, with_interval
from radnet.text import listed

# Below this many cases of a class, one case moves the AUC by several hundredths.
_FEW_CASES = 10


def cards(results: Results) -> Iterator[tuple[str, str, str]]:
    for row in results.rows("metrics", model=results.model, metric="auc").itertuples():
        interval = f"{row.low:.2f} to {row.high:.2f}; " if pd.notna(row.low) else ""
        what = f"AUC{f' of {row.target}' * (len(results.targets) > 1)}: {readable(row.split)}"
        yield what, number(row.value), interval + results.counts(row.target, row.split)
    if len(dice := results.dice):
        lesion = dice.iloc[:, 0]
        detail = f"automatic masks of {lesion.count()} cases"
        yield f"Mean Dice: {word(lesion.name)}", number(lesion.mean(), 2), detail


def paragraphs(results: Results) -> Iterator[str]:
    yield from positive_classes(results.chain.classes)
    if not results.targets:
        yield "The model was fitted on every case, so nothing here says how well it predicts."
    for target in results.targets:
        yield " ".join([performance(results, target), *_explanations(results, target)])


def performance(results: Results, target: str, held_out: bool = True) -> str:
    """How well the model did in each part of the cohort, and what it did and did not beat."""
    aucs = results.rows("metrics", target=target, model=results.model, metric="auc")
    if not held_out:
        aucs = aucs[aucs["split"] == CROSS_VALIDATED]
    said = []
    for place, row in enumerate(aucs.itertuples()):
        verdict = "better than chance" if row.low > 0.5 else "not clearly better than chance"
        part = readable(row.split).lower() if row.split in NAMES else row.split
        part = f"the {part}" if row.split in NAMES and row.split != CROSS_VALIDATED else part
        claim = "its AUC is" if place else f"{results.model} predicts {target} with an AUC of"
        said.append(
            f"In {part} ({results.counts(target, row.split)}), {claim} "
            f"{with_interval(row.value, row.low, row.high)}, which is {verdict}."
        )
        if (cases := results.class_sizes(target, row.split)).min() < _FEW_CASES:
            said.append(f"With {cases.min()} cases of {cases.idxmin()}, that figure is rough.")
        if not place:
            said += _comparisons(results, target, row.split, row.low > 0.5)
    return " ".join(said)


def _comparisons(results: Results, target: str, split: str, useful: bool) -> Iterator[str]:
    """Against every baseline and simple model that was fitted, the defeats first."""
    groups: dict[str, list[str]] = {"is worse than": [], "does not clearly beat": [], "beats": []}
    for table in ("comparisons", "incremental"):
        for row in results.rows(
            table, target=target, model=results.model, split=split
        ).itertuples():
            beats = row.low > 0 and useful
            how = "beats" if beats else "is worse than" if row.high < 0 else "does not clearly beat"
            other = "a simple model on all features" if row.against == ALL_FEATURES else row.against
            groups[how].append(f"{other} ({number(row.auc_against)})")
    for how, others in groups.items():
        if others:
            yield f"It {how} {listed(others, 'or' if 'not' in how else 'and')}."
    for row in results.rows(
        "reference_models", target=target, model=SITE_ALONE, split=split
    ).itertuples():
        yield f"Site alone gives {number(row.auc)}."


def _explanations(results: Results, target: str) -> Iterator[str]:
    if len(robust := results.rows("robust_features", target=target, model=results.model)):
        names = [feature_name(name) for name in robust.loc[robust["holds"], "feature"]]
        more = [f"{len(names) - 3} more"] * (len(names) > 3)
        yield (
            f"The explanations that hold up: {'; '.join(names[:3] + more)}."
            if names
            else "None of its explanations holds up under every change that was tried."
        )
