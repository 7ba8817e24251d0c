"""Masks for a cohort: given, from a trained segmenter, or out of fold from a new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner
from radnet.files import file_digest
from radnet.model.segmenters import MaskSource, Trainable, cross_fit
from radnet.pipeline.stages import MaskedScan, PreparedScan, automatic_mask, given_mask
from radnet.segmentation import Segmenter
from radnet.segmentation.ensemble import Ensemble
from radnet.segmentation.scores import MEASURES, mask_scores
from radnet.segmentation.settings import ManualMasks

SEGMENTING = "Segmenting"


@dataclass(frozen=True)
class CohortMasks:
    masks: dict[str, MaskedScan]
    segmenter: Segmenter | None
    # Automatic against given masks: `<measure>_<region>`, with a row for each case with both.
    scores: pd.DataFrame
    # The segmenter, or the one member of it, that drew each case's mask.
    segmented_by: Mapping[str, Segmenter] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def dice(self) -> pd.DataFrame:
        """With a column for each region."""
        return self.scores.filter(regex="^dice_").rename(columns=lambda name: name[len("dice_") :])

    @property
    def table(self) -> pd.DataFrame:
        """The masks' columns of cases.csv."""
        return mask_columns(self.masks).join(self.scores, how="outer")

    @property
    def corrected(self) -> int:
        return sum(mask.source == "corrected" for mask in self.masks.values())


def mask_columns(masks: Mapping[str, MaskedScan]) -> pd.DataFrame:
    """`mask_uncertainty` and `mask_source`, where any mask has one."""
    sources = {k: mask.source for k, mask in masks.items()}
    known = {k: mask.uncertainty for k, mask in masks.items() if mask.uncertainty is not None}
    columns = {"mask_uncertainty": known, "mask_source": sources}
    return pd.DataFrame({k: v for k, v in columns.items() if v})


def given_masks(
    runner: Runner, scans: Mapping[str, PreparedScan], protocol: Protocol
) -> dict[str, MaskedScan]:
    return runner.each(
        "Reading masks", lambda scan, cache: given_mask(scan, protocol, cache), scans
    )


def corrected_masks(
    runner: Runner, scans: Mapping[str, PreparedScan], protocol: Protocol
) -> tuple[dict[str, MaskedScan], dict[str, PreparedScan]]:
    """The masks that the user has corrected, and the scans that have none."""
    masks = runner.each(
        "Reading corrected masks",
        lambda scan, cache: given_mask(scan, protocol, cache, corrected=True),
        {k: scan for k, scan in scans.items() if scan.case.corrected_mask},
    )
    for case_id in masks:
        runner.notes[case_id].append("the corrected mask was measured")
    return masks, {k: scan for k, scan in scans.items() if not scan.case.corrected_mask}


def held_out_segmenters(
    runner: Runner, scans: Mapping[str, PreparedScan], segmenter: Segmenter
) -> tuple[dict[str, Segmenter], list[str]]:
    """The segmenter for each case, and the cases that it was trained on.

    Such a case gets the network that did not see it, where there is one.
    """
    seen = [k for k, scan in scans.items() if any(map(segmenter.has_seen, scan.identifiers))]
    segmented_by = dict.fromkeys(scans, segmenter)
    for case_id in seen:
        note = "the segmenter was trained on this patient"
        if isinstance(segmenter, Ensemble):
            segmented_by[case_id] = segmenter.holding_out(scans[case_id].identifiers)
        if segmented_by[case_id] is not segmenter:
            note += ", so the mask comes from the network that held them out"
        runner.notes[case_id].append(note)
    return segmented_by, seen


def automatic_masks(
    runner: Runner, scans: Mapping[str, PreparedScan], segmented_by: Mapping[str, Segmenter]
) -> dict[str, MaskedScan]:
    device, jobs = runner.device, {k: (scan, segmented_by[k]) for k, scan in scans.items()}
    return runner.each(
        SEGMENTING, lambda job, cache: automatic_mask(*job, device, cache), jobs, parallel=False
    )


def cohort_masks(
    runner: Runner,
    scans: Mapping[str, PreparedScan],
    training_patients: pd.Series,
    protocol: Protocol,
    source: MaskSource,
) -> CohortMasks:
    """A new segmenter learns only from `training_patients`, which is indexed by case id.

    Sites may stand in for patients there, so that no mask comes from a network that saw its site.
    """
    corrected, others = corrected_masks(runner, scans, protocol)
    if isinstance(source, ManualMasks):
        masks = in_order(scans, corrected | given_masks(runner, others, protocol))
        return CohortMasks(masks, None, pd.DataFrame())
    # Here a reference mask serves to train and score the segmenter, so its case can do without.
    reading = runner.aside()
    given = given_masks(reading, {k: v for k, v in scans.items() if v.case.mask}, protocol)
    for case_id in given:
        runner.notes[case_id] += reading.notes[case_id]
    warnings = runner.review_failures(
        reading, "the reference mask is unusable, so it was neither learned from nor scored against"
    )
    if isinstance(source, Trainable):
        try:
            source, blind = cross_fit(
                given, training_patients, protocol, source, runner.cache, runner.device
            )
        except InputError as error:
            raise InputError(" ".join([str(error), *warnings])) from error
        segmented_by = {case_id: blind.get(case_id, source) for case_id in scans}
    else:
        segmented_by, seen = held_out_segmenters(runner, scans, source)
        if spared := sum(segmented_by[case_id] is not source for case_id in seen):
            warnings.append(
                f"{spared} of {len(scans)} cases are among those that the segmenter was trained "
                "on. Each was segmented by the one of its networks that had not seen that patient."
            )
    automatic = automatic_masks(runner, others, segmented_by)
    masks = in_order(scans, corrected | automatic)
    # The segmenter's own mask is scored even where the user has corrected it.
    automatic |= automatic_masks(
        runner.aside(), {k: scans[k] for k in given if k not in others}, segmented_by
    )
    for name in protocol.channels:
        if lacking := sum(name not in mask.prepared.voxels for mask in masks.values()):
            warnings.append(f"{lacking} of {len(scans)} cases were segmented with no {name} image.")
    # Finding nothing is the worst mask, and must not drop out of the mean.
    pairs = {k: (automatic[k].path if k in automatic else None, m.path) for k, m in given.items()}
    scoring = runner.aside()
    scores = scoring.each(
        "Scoring masks", lambda pair, cache: _scores(*pair, protocol, cache), pairs
    )
    warnings += runner.review_failures(
        scoring, "the mask could not be scored, and counts as Dice 0"
    )
    worst = {
        f"{name}_{region}": np.nan if name == "hd95" else 0.0
        for region in protocol.regions
        for name in MEASURES
    }
    table = pd.DataFrame.from_dict({k: scores.get(k, worst) for k in pairs}, "index", dtype=float)
    return CohortMasks(masks, source, table, segmented_by, tuple(warnings))


def in_order(
    scans: Mapping[str, PreparedScan], masks: Mapping[str, MaskedScan]
) -> dict[str, MaskedScan]:
    return {case_id: masks[case_id] for case_id in scans if case_id in masks}


def _scores(found: Path | None, given: Path, protocol: Protocol, cache: Cache) -> dict[str, float]:
    def compute() -> dict[str, float]:
        reference = sitk.ReadImage(given)
        return mask_scores(sitk.ReadImage(found) if found else reference * 0, reference, protocol)

    digests = [path and file_digest(path) for path in (found, given)]
    return cache.value("mask_scores", make_key(digests, protocol.labels, protocol.regions), compute)
