"""Every case's mask at a glance, the worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from radnet.cohort.protocol import Protocol
from radnet.errors import StudyWarning
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner
from radnet.files import file_digest, file_stem
from radnet.pipeline.masks import CohortMasks
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.report import correction, views
from radnet.report.blocks import Block, Gallery, Section, Table, Tile
from radnet.report.names import word
from radnet.report.pages import render
from radnet.report.text import measurement, number
from radnet.report.viewer.scene import REFERENCE, region_colours
from radnet.text import counted

_PIXELS = 160


@dataclass(frozen=True)
class SegmentedCohort:
    protocol: Protocol
    masks: CohortMasks
    # cases.csv by case id, without those that were left out.
    cases: pd.DataFrame
    # A data URL for each case that has one.
    pictures: dict[str, str]


def draw_pictures(
    runner: Runner, masks: CohortMasks, protocol: Protocol
) -> tuple[dict[str, str], list[str]]:
    """A picture of each scan that could be read, and a warning if some could not be drawn."""

    def draw(job: tuple[MaskedScan | PreparedScan, Path | None], cache: Cache) -> str:
        case, reference = job
        key = make_key(views.VERSION, case.key, protocol, reference and file_digest(reference))
        return cache.value(
            "thumbnails", key, partial(views.thumbnail, case, protocol, _PIXELS, reference)
        )

    jobs = {k: (masks.masks.get(k, one), masks.references.get(k)) for k, one in masks.scans.items()}
    drawing = runner.auxiliary()
    pictures = drawing.each("Drawing the gallery", draw, jobs)
    return pictures, runner.review_failures(drawing, "the gallery's picture could not be drawn")


def gallery(folder: Path, cohort: SegmentedCohort) -> Iterator[Block]:
    """Its links and commands name the pages and images that `folder` has by now."""
    masks, cases = cohort.masks, cohort.cases
    dice, volumes = masks.dice.reindex(cases.index), masks.volumes.reindex(cases.index)
    uncertainty = cases.reindex(columns=["mask_uncertainty"])["mask_uncertainty"].astype(float)
    ids = _worst_first(cohort, dice, uncertainty)
    keys = {f"Lowest Dice, {word(region)}": dice[region] for region in dice}
    keys["Most uncertain"] = -uncertainty
    for region, values in volumes.items():
        keys |= {f"Smallest {word(region)}": values, f"Largest {word(region)}": -values}
    keys["Case id"] = cases.index.to_series()
    orders = {"Worst first": list(range(len(ids)))} | {
        name: values[ids].reset_index(drop=True).sort_values(kind="stable").index.tolist()
        for name, values in keys.items()
        if values.notna().any()
    }
    tiles = []
    for case_id in ids:
        row, masked, scan = cases.loc[case_id], masks.masks.get(case_id), masks.scans.get(case_id)
        facts = [f"{measurement(round(masked.volume_ml, 3), 3)} ml"] if masked else []
        if masked and not masked.automatic:
            facts.append(f"{masked.source} mask")
        if len(scores := dice.loc[case_id].dropna()):
            own = "Automatic mask's " * (masked is not None and not masked.automatic)
            named = (
                f"{region} " * (dice.shape[1] > 1) + number(v, 2) for region, v in scores.items()
            )
            facts.append(f"{own}Dice {', '.join(named)}")
        if pd.notna(uncertainty[case_id]):
            facts.append(f"Uncertainty {number(uncertainty[case_id], 2)}")
        tiles.append(
            Tile(
                case_id,
                cohort.pictures.get(case_id),
                _has_page(folder, case_id),
                row["status"],
                row["message"],
                facts,
                correction.editor_commands(folder, case_id, scan, bool(masked)) if scan else None,
            )
        )
    yield _order_sentence(len(ids), dice, uncertainty)
    outlines = {word(name): colour for name, colour in region_colours(cohort.protocol).items()}
    outlines |= {"the table's mask": REFERENCE} if masks.references else {}
    brain, saved = cohort.protocol.brain, (folder / "images").exists()
    yield Gallery(
        tiles,
        orders,
        outlines,
        {tissue: values[0] for tissue, values in cohort.protocol.labels.items()},
        table=correction.TABLE if (folder / correction.TABLE).exists() else None,
        unregistered=bool(brain and brain.register and not saved),
    )


def _worst_first(cohort: SegmentedCohort, dice: pd.DataFrame, uncertainty: pd.Series) -> pd.Index:
    """Failures, then by the lesion's Dice or else the Dice that the segmenter expects.

    Masks that the user has corrected come last.
    """
    cases, masks = cohort.cases, cohort.masks.masks
    expected = 1 - uncertainty
    keys = pd.DataFrame(
        {
            "has_result": cases.index.isin(list(masks)) & (cases["status"] != "failed"),
            "corrected": [k in masks and masks[k].source == "corrected" for k in cases.index],
            "dice": dice.iloc[:, 0].fillna(expected) if dice.shape[1] else expected,
            "ok": cases["status"] == "ok",
        }
    )
    return keys.sort_values(list(keys)).index


def _order_sentence(count: int, dice: pd.DataFrame, uncertainty: pd.Series) -> str:
    scored = dice.notna().any(axis=1)
    rest = "those marked for review"
    if scored.any():
        rest = f"the lowest Dice of the {word(dice.columns[0])} against the table's mask"
        if uncertainty[~scored].notna().any():
            rest += ", or where there is none the Dice that the segmenter expects"
    elif uncertainty.notna().any():
        rest = "the masks of which the segmenter is least sure"
    return f"{counted(count, 'case')}, the worst first: those with no result, then {rest}."


def write_mask_report(
    folder: Path,
    cohort: SegmentedCohort,
    predictions: pd.DataFrame,
    synthetic: bool,
    warnings: Sequence[StudyWarning],
) -> None:
    """The report of a run that scores no outcome: `segment`, `extract` or `predict`."""
    cases, sections = cohort.cases, []
    if len(predictions):
        shown = predictions.drop(columns=list(cohort.masks.table), errors="ignore")
        sections.append(
            Section("predictions", "Predictions", [_table(folder, shown, "predictions")])
        )
    sections.append(Section("masks", "Masks", list(gallery(folder, cohort))))
    sections.append(
        Section("cases", "Volumes and scores", [_table(folder, cases.reset_index(), "cases")])
    )
    page = render(
        "masks.html",
        title=f"{'Predictions for' if len(predictions) else 'Masks of'} "
        + counted(len(cases), "case"),
        synthetic=synthetic,
        warnings=warnings,
        cards=list(_cards(cohort)),
        sections=sections,
        pictures={},
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _table(folder: Path, rows: pd.DataFrame, name: str) -> Table:
    """A CSV's rows, without the sentences that the gallery has."""
    first = ["case_id", "status"]
    shown = rows[first].join(rows.drop(columns=[*first, "notes", "message"]).map(_cell))
    return Table(
        shown.rename(columns=lambda column: column.replace("_", " ")),
        f"All {len(rows):,} cases" if len(rows) > 12 else None,
        file=f"{name}.csv",
        linked={case_id for case_id in rows["case_id"] if _has_page(folder, case_id)},
    )


def _cell(value: object) -> str:
    if isinstance(value, float) and 0.999 < value < 1:
        return ">0.999"
    return "" if pd.isna(value) else measurement(value, 3)


def _has_page(folder: Path, case_id: str) -> bool:
    return (folder / "reports" / f"{file_stem(case_id)}.html").exists()


def _cards(cohort: SegmentedCohort) -> Iterator[tuple[str, str, str]]:
    statuses = cohort.cases["status"]
    for status, what in {
        "ok": "Without a warning",
        "review": "To review",
        "failed": "Failed",
    }.items():
        yield what, f"{(statuses == status).sum():,}", f"of {counted(len(statuses), 'case')}"
    yield from dice_card(cohort.masks.dice)
    if cohort.masks.masks:
        volumes = cohort.masks.volumes[cohort.protocol.lesion]
        low, median, high = (measurement(float(v), 3) for v in volumes.quantile([0, 0.5, 1]))
        yield f"Median volume: {word(volumes.name)}", f"{median} ml", f"from {low} to {high}"


def dice_card(dice: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    if len(dice):
        lesion = dice.iloc[:, 0]
        detail = f"automatic masks of {counted(lesion.count(), 'case')}"
        yield f"Mean Dice: {word(lesion.name)}", number(lesion.mean(), 2), detail
