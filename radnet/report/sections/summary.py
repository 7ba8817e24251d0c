"""What the report opens with: the headline figures, and what they mean in plain words."""

from collections.abc import Iterator, Sequence

import pandas as pd

from radnet.cohort.outcome import Survival
from radnet.errors import StudyWarning
from radnet.evaluation.tables import ALL_FEATURES, SITE_ALONE
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.data import TRAINED_ON, ReportData
from radnet.report.gallery import dice_card
from radnet.report.names import word
from radnet.report.sections.explanations import stability_sentence
from radnet.report.text import (
    NAMES,
    decimals,
    number,
    outcome_notes,
    readable,
    with_article,
    with_interval,
)
from radnet.text import counted, listed

# Below this many cases of a class or events, one case moves the metric by several hundredths.
_FEW_CASES = 10
_SCALES = {
    "auc": "An AUC of 0.5 is chance, and 1 is perfect.",
    "c_index": "A C-index of 0.5 is chance, and 1 is perfect.",
    "r2": "An R\u00b2 of 0 is no better than the mean, and 1 is perfect.",
}
_WORSE, _UNCLEAR, _BEATS = "is worse than", "does not clearly beat", "beats"


def cards(report: ReportData) -> Iterator[tuple[str, str, str]]:
    several = len(report.targets) > 1
    for target in report.targets:
        for row in _by_weight(report, target)[: 1 if several else None]:
            interval = f"{row.low:.2f} to {row.high:.2f}; " if pd.notna(row.low) else ""
            what = f"{readable(row.metric)}{f' of {target}' * several}: {readable(row.split)}"
            yield what, number(row.value), interval + report.counts(target, row.split)
    yield from dice_card(report.dice)


def answers(report: ReportData, warnings: Sequence[StudyWarning] = ()) -> dict[str, list[str]]:
    """A reader's first questions, each with the paragraphs that answer it."""
    targets = report.targets

    def each(texts: Sequence[str]) -> list[str]:
        named = len(targets) > 1
        return [f"{f'{t}: ' * named}{text}" for t, text in zip(targets, texts, strict=True) if text]

    found = {
        "What is predicted": [" ".join(_question(report))],
        "How well": each([" ".join(_result(report, target)) for target in targets]),
        "Better than simple baselines?": each([" ".join(_baselines(report, t)) for t in targets]),
        "How far to trust it": [" ".join(_trust(report, warnings))],
        "What it relies on": each([stability_sentence(report, t, report.model) for t in targets]),
    }
    return {question: paragraphs for question, paragraphs in found.items() if paragraphs}


def _by_weight(report: ReportData, target: str) -> list[pd.Series]:
    """The headline of each part: the held-out ones, then cross-validation, then training cases."""
    rows = report.headline(target=target, model=report.model).itertuples()
    last = {"validation": 1, CROSS_VALIDATED: 2, TRAINED_ON: 3}
    return sorted(rows, key=lambda row: last.get(row.split, 0))


def _question(report: ReportData) -> Iterator[str]:
    outcomes, protocol = report.read_as or report.chain.outcomes, report.methods.protocol
    kinds = {"survival": "the time to an event", "regression": "a number"}
    named = [f"{one.name} ({kinds.get(one.task) or listed(one.labels, 'or')})" for one in outcomes]
    named += [f"the {t} that they make" for t in report.targets if t not in report.chain.links]
    inputs = f"{listed(map(word, protocol.channels))} images" if protocol else "a table"
    clinical = any(one.branch == "clinical" for one in report.samples.columns)
    patients = report.samples.patients
    size = counted(len(patients), "case")
    size += f" of {counted(patients.nunique(), 'patient')}" * (not patients.is_unique)
    yield f"{listed(named)}, from {inputs}{' with clinical data' * clinical}, in {size}."
    yield from outcome_notes(outcomes)


def _result(report: ReportData, target: str) -> Iterator[str]:
    lead, *others = parts = _by_weight(report, target)
    if len(report.targets) > 1:
        # Several targets must share the screen, and the cards have their intervals.
        for row in parts:
            doubt = ", not clearly better than chance" * (not _useful(report, row))
            yield f"{readable(row.metric)} {number(row.value)} in {_part(row.split)}{doubt}."
            yield from _in_plain_counts(report, target, row.split) if row is lead else ()
        return
    yield _score(report, lead, f"the {readable(lead.metric)} is")
    yield from _in_plain_counts(report, target, lead.split)
    yield from (_score(report, row, f"its {readable(row.metric)} is") for row in others)
    yield _SCALES[report.outcome.metric]


def _in_plain_counts(report: ReportData, target: str, split: str) -> Iterator[str]:
    scored = report.primary(target, split)
    if (outcome := scored.outcome).outputs > 1:
        right = scored.decided == scored.truth
        classes = list(enumerate(outcome.labels))[:: -1 if outcome.binary else 1]
        counts = [
            f"{right[own].sum()} of {own.sum()} {name}"
            for k, name in classes
            if (own := scored.truth == k).any()
        ]
        yield f"It was right in {listed(counts)} cases."
        return
    metric = "hazard_ratio" if isinstance(outcome, Survival) else "mae"
    rows = report.rows("metrics", target=target, model=report.model, split=split, metric=metric)
    for row in rows.dropna(subset="value").itertuples():
        if metric == "mae":
            yield f"Its mean error is {number(row.value, decimals([row.value], 2))}."
        else:
            ratio = with_interval(row.value, row.low, row.high, 2)
            yield f"The hazard ratio of the high-risk against the low-risk group is {ratio}."


def _score(report: ReportData, row: pd.Series, claim: str) -> str:
    verdict = "better than chance" if _useful(report, row) else "not clearly better than chance"
    if row.split == TRAINED_ON:
        verdict = "no validation"
    return (
        f"In {_part(row.split)} ({report.counts(row.target, row.split)}), {claim} "
        f"{with_interval(row.value, row.low, row.high)}, which is {verdict}."
    )


def _useful(report: ReportData, row: pd.Series) -> bool:
    return bool(row.low > report.primary(row.target, row.split).outcome.chance)


def _baselines(report: ReportData, target: str) -> Iterator[str]:
    """The answer rests on cross-validation where there is one, since it has the most cases."""
    parts = _by_weight(report, target)
    row = next((one for one in parts if one.split == CROSS_VALIDATED), parts[0])
    if not (groups := _against(report, row, "incremental")):
        if report.methods.validation is None:
            yield "Not tested here: an evaluation fits nothing. The training's report has that."
        else:
            yield "Not tested: no simpler model was fitted."
    else:
        if _BEATS not in groups:
            yield "No." if _WORSE in groups else "Not clearly."
        else:
            yield "Yes." if len(groups) == 1 else "Not all of them."
        if len(report.targets) > 1:
            yield from (f"It {clause}." for clause in _clauses(groups)[:1])
            return
        own = f"{readable(row.metric)} {number(row.value)}"
        yield f"In {_part(row.split)} ({own}) it {'; it '.join(_clauses(groups))}."
        keys = {"target": target, "model": report.model, "split": parts[0].split}
        if parts[0] is not row and len(held_out := report.rows("incremental", **keys)):
            best = held_out.sort_values("difference").iloc[0]
            yield (
                f"In {_part(best['split'])}, its gain over the best of them, "
                f"{_baseline_name(best['against'])}, is "
                f"{with_interval(best['difference'], best['low'], best['high'])}."
            )
    if others := _against(report, row, "comparisons"):
        yield f"Other models were fitted on the same features. It {'; it '.join(_clauses(others))}."


def _against(report: ReportData, own: pd.Series, *tables: str) -> dict[str, list[str]]:
    """The models in these tables, each with its score, by how the primary one fared."""
    groups: dict[str, list[str]] = {_WORSE: [], _UNCLEAR: [], _BEATS: []}
    for table in tables:
        rows = report.rows(table, target=own.target, model=report.model, split=own.split)
        for row in rows.itertuples():
            beats = row.low > 0 and _useful(report, own)
            value = number(getattr(row, f"{own.metric}_against"))
            how = _BEATS if beats else _WORSE if row.high < 0 else _UNCLEAR
            groups[how].append(f"{_baseline_name(row.against)} ({value})")
    return {how: others for how, others in groups.items() if others}


def _clauses(groups: dict[str, list[str]]) -> list[str]:
    return [
        f"{how} {listed(names, 'or' if how == _UNCLEAR else 'and')}"
        for how, names in groups.items()
    ]


def _baseline_name(name: str) -> str:
    return "a simple model on all features" if name == ALL_FEATURES else name


def _trust(report: ReportData, warnings: Sequence[StudyWarning]) -> Iterator[str]:
    if not report.targets:
        yield "The model was fitted on every case, so nothing here says how well it predicts."
        return
    yield _kind_of_validation(report)
    for target in report.targets:
        lead, *_ = parts = _by_weight(report, target)
        of = f" of {target}" * (len(report.targets) > 1)
        for row in parts[: 1 if of else None]:
            yield from _rough(report, row, f"the figure{of} in {_part(row.split)}")
        if not any(one.kind == "site" and one.target == target for one in warnings):
            yield from _site_alone(report, target, CROSS_VALIDATED, bool(of))
        yield from _calibration(report, lead, of)
        yield from _hazards(report, target)
        yield from _against_training(report, target)
    if warnings:
        yield f"Mind the {'warnings' if len(warnings) > 1 else 'warning'} above."


def _kind_of_validation(report: ReportData) -> str:
    validation, parts = report.methods.validation, {one.part for one in report.scored}
    elsewhere = "Expect less at another hospital, and test it there before any use."
    if parts == {TRAINED_ON}:
        return "Not at all as a validation: the model was trained on every one of these patients."
    if validation is None:
        return (
            "The saved model was applied unchanged. This is an external validation if these "
            "patients come from another hospital or period, and took no part in choosing it."
        )
    if validation.name == "sites":
        return "Each site was predicted by a model that never saw it, as a new hospital would be."
    if parts == {CROSS_VALIDATED}:
        return f"This is cross-validation within one cohort, with no separate test set. {elsewhere}"
    if report.methods.split_given:
        return (
            "The table said who was held out. That is an external validation only if they come "
            "from another hospital or period."
        )
    return f"This is an internal validation, on a random part of the cohort. {elsewhere}"


def _rough(report: ReportData, row: pd.Series, figure: str) -> Iterator[str]:
    scored = report.primary(row.target, row.split)
    count, what = scored.outcome.scarcest(scored.truth, scored.patients)
    if count < _FEW_CASES:
        yield f"With {count} {what}, {figure} is rough."


def _site_alone(report: ReportData, target: str, split: str, named: bool = False) -> Iterator[str]:
    rows = report.rows("reference_models", target=target, model=SITE_ALONE, split=split)
    metric = report.outcome.metric
    for row in rows.itertuples():
        value = number(getattr(row, metric))
        yield f"Site alone gives {with_article(metric)} of {value}{f' for {target}' * named}."


def _calibration(report: ReportData, lead: pd.Series, of: str) -> Iterator[str]:
    keys = {"target": lead.target, "model": report.model, "split": lead.split}
    for row in report.rows("metrics", metric="calibration_slope", **keys).itertuples():
        if row.high < 1 or row.low > 1:
            how = "extreme" if row.value < 1 else "cautious"
            yield f"Its predictions{of} are too {how} (calibration slope {row.value:.2f})."


def performance(report: ReportData, target: str, held_out: bool = True) -> str:
    """For the model's card and a patient's page: each part's score, and what the model beat."""
    rows = report.headline(target=target, model=report.model)
    if not held_out:
        rows = rows[rows["split"] == CROSS_VALIDATED]
    sentences = []
    for place, row in enumerate(rows.itertuples()):
        claim = f"{report.model} predicts {target} with {with_article(row.metric)} of"
        sentences.append(_score(report, row, f"its {readable(row.metric)} is" if place else claim))
        sentences += _rough(report, row, "that figure")
        if not place:
            groups = _against(report, row, "comparisons", "incremental")
            sentences += [f"It {clause}." for clause in _clauses(groups)]
            sentences += _site_alone(report, target, row.split)
    return " ".join(sentences)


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
