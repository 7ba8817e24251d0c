"""Masks for a cohort: given, from a trained segmenter, or out of fold from a new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from radnet.cohort.case import Lesion
from radnet.cohort.protocol import Protocol
from radnet.cohort.split import patient_folds
from radnet.cohort.table import POINT, Cohort
from radnet.errors import InputError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner
from radnet.files import file_digest, file_stem
from radnet.pipeline.cohorts import prepare_scans
from radnet.pipeline.stages import MaskedScan, PreparedScan, automatic_mask, given_mask
from radnet.registry import find_class
from radnet.segmentation import Segmenter
from radnet.segmentation.ensemble import Ensemble
from radnet.segmentation.scores import mask_scores, missed_scores, score_name
from radnet.segmentation.settings import ManualMasks, Trainable

SEGMENTING = "Segmenting"
# A segmenter, the settings to train one with, or the table's masks.
MaskSource = Segmenter | Trainable | ManualMasks
Scans = Mapping[str, PreparedScan]


@dataclass(frozen=True)
class CohortMasks:
    masks: dict[str, MaskedScan] = field(default_factory=dict)
    segmenter: Segmenter | None = None
    # Automatic against given masks: `<measure>_<region>`, with a row for each case with both.
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The segmenter, or the fold's network, that segmented each case.
    segmented_by: Mapping[str, Segmenter] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # The regions that have columns in `scores`.
    regions: tuple[str, ...] = ()
    # The table's masks that the automatic ones were scored against.
    references: Mapping[str, Path] = field(default_factory=dict)
    # Every scan that could be read, whether or not it got a mask.
    scans: Scans = field(default_factory=dict)

    @property
    def dice(self) -> pd.DataFrame:
        """Each scored case's Dice, with a column for each region."""
        columns = [score_name("dice", region) for region in self.regions]
        return self.scores[columns].set_axis(list(self.regions), axis="columns")

    @property
    def table(self) -> pd.DataFrame:
        """The masks' columns of cases.csv."""
        masks = self.masks.items()
        columns = {
            "mask_uncertainty": {k: m.uncertainty for k, m in masks if m.uncertainty is not None},
            "mask_source": {k: m.source for k, m in masks},
        }
        table = pd.DataFrame({k: v for k, v in columns.items() if v})
        return table.join(self.volumes.add_prefix("volume_ml_")).join(self.scores, how="outer")

    @property
    def volumes(self) -> pd.DataFrame:
        """Each mask's volumes in ml, with a column for each region."""
        return pd.DataFrame([m.volumes_ml for m in self.masks.values()], list(self.masks))

    @property
    def searched(self) -> dict[str, tuple[Lesion, ...]]:
        """The lesions of each whole scan, under the id that the cohort gave it."""
        return {m.prepared.case.case_id: m.lesions for m in self.masks.values() if m.lesions}

    @property
    def lesions(self) -> pd.DataFrame:
        """lesions.csv."""
        rows = [
            (case_id, rank, *one.point, one.volume_ml, one.diameter_mm, one.confidence)
            for case_id, lesions in self.searched.items()
            for rank, one in enumerate(lesions, start=1)
        ]
        measures = "volume_ml", "diameter_mm", "confidence"
        return pd.DataFrame(rows, columns=["case_id", "lesion", *POINT, *measures])

    @property
    def corrected(self) -> int:
        return sum(mask.source == "corrected" for mask in self.masks.values())


def mask_name(case_id: str) -> str:
    return f"masks/{file_stem(case_id)}.nii.gz"


def given_masks(runner: Runner, scans: Scans, protocol: Protocol) -> dict[str, MaskedScan]:
    return runner.each(
        "Reading masks", lambda scan, cache: given_mask(scan, protocol, cache), scans
    )


def prediction_masks(
    runner: Runner, cohort: Cohort, protocol: Protocol, segmenter: Segmenter | None
) -> CohortMasks:
    """Each new case's corrected mask, or else the table's mask, or else the segmenter's."""
    if segmenter is None and not any(c.mask or c.corrected_mask for c in cohort.cases.values()):
        raise InputError(
            "This model was trained with segmenter=manual, so it needs a table with a mask column."
        )
    scans = prepare_scans(runner, cohort, protocol)
    if segmenter is None:
        return CohortMasks(_manual_masks(runner, scans, protocol), scans=scans)
    masked = {k: scan for k, scan in scans.items() if scan.case.mask or scan.case.corrected_mask}
    masks = _manual_masks(runner, masked, protocol)
    for case_id, mask in masks.items():
        if mask.source == "given":
            runner.notes[case_id].append("the table's mask was used, not an automatic one")
    others = {k: scan for k, scan in scans.items() if k not in masked}
    segmented_by = _held_out_segmenters(runner, others, segmenter)
    masks |= _automatic_masks(runner, others, segmented_by)
    return CohortMasks(_in_order(scans, masks), segmenter, segmented_by=segmented_by, scans=scans)


def cohort_masks(
    runner: Runner,
    scans: Scans,
    training_patients: pd.Series,
    protocol: Protocol,
    source: MaskSource,
) -> CohortMasks:
    """Each case's mask, with the automatic ones scored against those of the table.

    A new segmenter learns only from `training_patients`, which is indexed by case id. Sites may
    stand in for patients there, so that no mask comes from a network that saw its site.
    """
    if isinstance(source, ManualMasks):
        return CohortMasks(_manual_masks(runner, scans, protocol), scans=scans)
    corrected, others = _corrected_masks(runner, scans, protocol)
    # Here the table's mask only trains and scores the segmenter, so a bad one fails no case.
    reading = runner.auxiliary()
    given = given_masks(reading, {k: v for k, v in scans.items() if v.case.mask}, protocol)
    for case_id in given:
        runner.notes[case_id] += reading.notes[case_id]
    warnings = runner.review_failures(
        reading, "the reference mask is unusable, so it was neither learned from nor scored against"
    )
    held_out: dict[str, Segmenter] = {}
    if isinstance(source, Trainable):
        try:
            source, held_out = _cross_fit(runner, scans, given, training_patients, protocol, source)
        except InputError as error:
            raise InputError(" ".join([str(error), *warnings])) from error
    rest = {k: scan for k, scan in scans.items() if k not in held_out}
    segmented_by = _held_out_segmenters(runner, rest, source)
    warnings += _overlap_warnings(rest, segmented_by, source, len(scans))
    segmented_by |= {k: one for k, one in held_out.items() if k in scans}
    automatic = _automatic_masks(runner, others, segmented_by)
    masks = _in_order(scans, corrected | automatic)
    # The segmenter's own mask is scored even where the user has corrected it.
    automatic |= _automatic_masks(
        runner.auxiliary(), {k: scans[k] for k in given if k not in others}, segmented_by
    )
    for name in protocol.channels:
        if lacking := sum(name not in mask.prepared.voxels for mask in masks.values()):
            warnings.append(f"{lacking} of {len(scans)} cases were segmented with no {name} image.")
    # A case in which nothing was found is scored as empty, so that it still lowers the mean.
    pairs = {k: (automatic[k].path if k in automatic else None, m.path) for k, m in given.items()}
    scoring = runner.auxiliary()
    scores = scoring.each(
        "Scoring masks", lambda pair, cache: _scores(*pair, protocol, cache), pairs
    )
    warnings += runner.review_failures(
        scoring, "the mask could not be scored, and counts as Dice 0"
    )
    missed = missed_scores(protocol)
    table = pd.DataFrame.from_dict({k: scores.get(k, missed) for k in pairs}, "index", dtype=float)
    regions = tuple(protocol.regions) if pairs else ()
    references = {k: mask.path for k, mask in given.items()}
    return CohortMasks(
        masks, source, table, segmented_by, tuple(warnings), regions, references, scans
    )


def _manual_masks(runner: Runner, scans: Scans, protocol: Protocol) -> dict[str, MaskedScan]:
    """Each case's corrected mask, or else the table's mask."""
    corrected, others = _corrected_masks(runner, scans, protocol)
    return _in_order(scans, corrected | given_masks(runner, others, protocol))


def _corrected_masks(
    runner: Runner, scans: Scans, protocol: Protocol
) -> tuple[dict[str, MaskedScan], Scans]:
    """The masks that the user has corrected, and the scans that have none."""
    masks = runner.each(
        "Reading corrected masks",
        lambda scan, cache: given_mask(scan, protocol, cache, corrected=True),
        {k: scan for k, scan in scans.items() if scan.case.corrected_mask},
    )
    for case_id in masks:
        runner.notes[case_id].append("the corrected mask was measured")
    return masks, {k: scan for k, scan in scans.items() if not scan.case.corrected_mask}


def _automatic_masks(
    runner: Runner, scans: Scans, segmented_by: Mapping[str, Segmenter]
) -> dict[str, MaskedScan]:
    device, jobs = runner.device, {k: (scan, segmented_by[k]) for k, scan in scans.items()}
    masks = runner.each(
        SEGMENTING, lambda job, cache: automatic_mask(*job, device, cache), jobs, parallel=False
    )
    for case_id, mask in masks.items():
        if mask.lesions:
            runner.notes[case_id].append(lesion_note(1, len(mask.lesions)))
    return masks


def lesion_note(rank: int, count: int) -> str:
    return f"this is lesion {rank} of {count} that a search of the lungs found (lesions.csv)"


def _held_out_segmenters(
    runner: Runner, scans: Scans, segmenter: Segmenter
) -> dict[str, Segmenter]:
    """The segmenter for each case: for one of its training cases, the network that held it out."""
    segmented_by = dict.fromkeys(scans, segmenter)
    for case_id, scan in scans.items():
        if any(map(segmenter.has_seen, scan.identifiers)):
            segmented_by[case_id] = segmenter.holding_out(scan.identifiers)
            note = "the segmenter was trained on this patient"
            if segmented_by[case_id] is not segmenter:
                note += ", so the mask comes from the network that held them out"
            runner.notes[case_id].append(note)
    return segmented_by


def _overlap_warnings(
    scans: Scans, segmented_by: Mapping[str, Segmenter], segmenter: Segmenter, total: int
) -> list[str]:
    seen = [k for k, scan in scans.items() if any(map(segmenter.has_seen, scan.identifiers))]
    if not seen:
        return []
    finding = f"{len(seen)} of {total} cases are among those that the segmenter was trained on."
    if by_all := sum(segmented_by[k] is segmenter for k in seen):
        return [f"{finding} No network held {by_all} of them out, so their masks are too good."]
    return [f"{finding} Each was segmented by the network that held that patient out."]


def _cross_fit(
    runner: Runner,
    scans: Scans,
    given: Mapping[str, MaskedScan],
    patients: pd.Series,
    protocol: Protocol,
    settings: Trainable,
) -> tuple[Segmenter, dict[str, Segmenter]]:
    """A new ensemble, and for each training case the network that held its patient out."""
    with_mask = patients[patients.index.isin(list(given))]
    if with_mask.nunique() < settings.folds:
        raise InputError(
            f"segmenter={settings.name} learns from masks, and {with_mask.nunique()} training "
            f"patients have a usable one where it needs {settings.folds}. Add a mask column, or "
            "take a trained segmenter with segmenter.path=<run>/model."
        )
    runner.announce_device()
    kind = find_class(Ensemble, settings.kind, "trainable segmenter")
    folds = patient_folds(with_mask, np.zeros(len(with_mask)), settings.folds, settings.seed)
    fold_of = dict(zip(with_mask, map(int, folds), strict=True))
    identifiers: dict[str, list[str]] = {patient: [] for patient in fold_of}
    for case_id, patient in patients.items():
        if patient in identifiers and case_id in scans:
            identifiers[patient] += scans[str(case_id)].identifiers
    fold_of |= kind.required_folds(identifiers, settings)
    if len(set(fold_of.values())) < 2:
        raise InputError(
            "The weights of segmenter.start held all of these patients out together, so no other "
            "patient is left to train their network on. Add a mask of another patient."
        )
    examples = {
        given[str(k)].key: given[str(k)].example(fold_of[one]) for k, one in with_mask.items()
    }
    ensemble = kind.fit(
        dict(sorted(examples.items())),
        protocol,
        settings,
        runner.cache,
        runner.device,
        runner.workers,
    )
    return ensemble, {
        str(k): ensemble.by_fold[fold_of[one]] for k, one in patients.items() if one in fold_of
    }


def _in_order(scans: Scans, masks: Mapping[str, MaskedScan]) -> dict[str, MaskedScan]:
    return {case_id: masks[case_id] for case_id in scans if case_id in masks}


def _scores(found: Path | None, given: Path, protocol: Protocol, cache: Cache) -> dict[str, float]:
    def compute() -> dict[str, float]:
        reference = sitk.ReadImage(given)
        return mask_scores(sitk.ReadImage(found) if found else reference * 0, reference, protocol)

    digests = [path and file_digest(path) for path in (found, given)]
    return cache.value("mask_scores", make_key(digests, protocol.labels, protocol.regions), compute)
