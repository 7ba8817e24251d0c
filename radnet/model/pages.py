"""Patients' pages and image maps, as training and prediction both write them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Regression, Survival
from radnet.cohort.protocol import Protocol
from radnet.estimators.chain import Prediction
from radnet.execution.cache import Cache, make_key
from radnet.execution.console import progress
from radnet.execution.runner import Runner
from radnet.explain.agreement import between_methods
from radnet.explain.attributions import Explained
from radnet.explain.settings import ExplainSettings
from radnet.features.crop import crop_as_image
from radnet.features.legend import MapLegend
from radnet.features.table import FeatureTable
from radnet.files import file_digest, file_stem
from radnet.model import Model
from radnet.pipeline.masks import CohortMasks
from radnet.pipeline.measurement import Measurements
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.report.findings import ClassFinding, NumberFinding, SurvivalFinding
from radnet.report.patient import CaseMask, CasePrediction, Explanation, Finding, PatientPage
from radnet.report.viewer.overlays import Evidence, evidence_overlay, measured_overlay
from radnet.report.viewer.scene import Scene
from radnet.report.views import VERSION, Views, views_of
from radnet.segmentation.scores import score_name


@dataclass(frozen=True)
class PredictedCases:
    """What there is to show about some predicted cases."""

    model: Model
    # With the columns that a chain passes on.
    samples: FeatureTable
    predictions: Mapping[str, Prediction]
    masks: CohortMasks
    measured: Mapping[str, Measurements]
    explained: Explained
    explain: ExplainSettings | None
    # The cases that get maps of the CNN's evidence.
    mapped: Collection[str]
    seed: int
    # Of the prediction sets. None leaves them out.
    coverage: float | None = None
    # The outcomes, in training and evaluation.
    truth: pd.DataFrame | None = None
    trained_on: Collection[str] = ()
    # Where a patient has one prediction for two scans: the later scan's id, by the first's.
    follow_ups: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SegmentedCases:
    """What there is to show about the cases that have a mask, predicted or not."""

    protocol: Protocol
    masks: CohortMasks
    measured: Mapping[str, Measurements]
    synthetic: bool


class _CropMap(NamedTuple):
    """A map on the CNN's crop, whose edge is `size_mm`."""

    about: Evidence
    values: FloatArray
    size_mm: float


class _Images(NamedTuple):
    protocol: Protocol
    prepared: PreparedScan
    masked: MaskedScan | None
    reference: Path | None
    maps: list[tuple[Path, MapLegend]]
    evidence: list[_CropMap]

    @property
    def key(self) -> str:
        reference = self.reference and file_digest(self.reference)
        maps = [(file_digest(path), legend) for path, legend in self.maps]
        return make_key(VERSION, (self.masked or self.prepared).key, self.protocol, reference, maps)


def write_pages(
    folder: Path,
    runner: Runner,
    predicted: PredictedCases | None,
    segmented: SegmentedCases | None = None,
    has_report: bool = False,
) -> list[str]:
    """A page for each case that has a prediction or a mask.

    Returns a warning if some pages could not be written. Their cases keep their other results.
    """
    if predicted and not segmented:
        segmented = _with_predictions(predicted)
    said = _predictions(predicted) if predicted else {}
    maps = _crop_maps(predicted, runner.device) if predicted else {}
    images, masks = _images(segmented, maps) if segmented else ({}, {})
    synthetic = (
        predicted.model.inputs.synthetic if predicted else bool(segmented and segmented.synthetic)
    )
    trained_on = set(predicted.trained_on if predicted else ())
    pairs = {k: pair for pair in (predicted.follow_ups.items() if predicted else ()) for k in pair}
    pairs = {k: pair for k, pair in pairs.items() if images.keys() >= set(pair)}
    jobs = {
        k: (
            PatientPage(
                k,
                synthetic,
                status,
                has_report,
                k in trained_on,
                said.get(k),
                masks.get(k),
                pairs.get(k),
            ),
            images.get(k),
        )
        for k, status in runner.statuses({**images, **said}).iterrows()
    }
    if jobs:
        (folder / "reports").mkdir()

    def write(job: tuple[PatientPage, _Images | None], cache: Cache) -> None:
        page, own = job
        name = file_stem(page.case_id)
        views = None
        if own:
            draw = partial(_views, own, page.findings, folder / "maps" / name)
            # The CNN's maps depend on the model, and are written as they are drawn.
            views = draw() if own.evidence else cache.value("views", own.key, draw)
        (folder / "reports" / f"{name}.html").write_text(page.render(views), encoding="utf-8")

    writing = runner.auxiliary()
    writing.each("Writing patients' pages", write, jobs, parallel=bool(images))
    return runner.review_failures(writing, "the page could not be written")


def _with_predictions(cases: PredictedCases) -> SegmentedCases | None:
    """Only the scans that a prediction was made from."""
    if (protocol := cases.model.inputs.protocol) is None:
        return None
    ids = [*cases.samples.ids, *filter(None, map(cases.follow_ups.get, cases.samples.ids))]
    masks = replace(cases.masks, masks={k: cases.masks.masks[k] for k in ids}, scans={})
    return SegmentedCases(protocol, masks, cases.measured, cases.model.inputs.synthetic)


def _images(
    cases: SegmentedCases, evidence: Mapping[str, list[_CropMap]]
) -> tuple[dict[str, _Images], dict[str, CaseMask]]:
    """A scan in which nothing was found is shown too, for the reader to search."""
    cohort, protocol = cases.masks, cases.protocol
    # A lesion that outgrew its box has a larger scan than the one that was first prepared.
    scans = {**cohort.scans, **{k: one.prepared for k, one in cohort.masks.items()}}
    images, masks = {}, {}
    for case_id, scan in scans.items():
        masked, measured = cohort.masks.get(case_id), cases.measured.get(case_id)
        maps = [(measured.maps[k], one) for k, one in measured.legends.items()] if measured else []
        reference = cohort.references.get(case_id)
        images[case_id] = _Images(
            protocol, scan, masked, reference, maps, evidence.get(case_id, [])
        )
        regions = pd.DataFrame(
            {"volume_ml": masked.volumes_ml if masked else 0.0}, list(protocol.regions)
        )
        if case_id in cohort.scores.index:
            scores = cohort.scores.loc[case_id]
            for measure in ("dice", "hd95"):
                regions[measure] = [scores[score_name(measure, name)] for name in regions.index]
        source, uncertainty = (masked.source, masked.uncertainty) if masked else (None, None)
        masks[case_id] = CaseMask(protocol.keeping(scan.voxels), source, uncertainty, regions)
    return images, masks


def _predictions(cases: PredictedCases) -> dict[str, CasePrediction]:
    model, patients, findings = cases.model, cases.samples.patients, _findings(cases)
    of_patient = patients.groupby(patients).groups
    return {
        case_id: CasePrediction(
            model=model.chain.name,
            warnings=model.warnings,
            performance=model.training.performance,
            coverage=cases.coverage,
            findings={other: findings[other] for other in of_patient[patients[case_id]]},
            delta=model.inputs.delta,
        )
        for case_id in findings
    }


def _findings(cases: PredictedCases) -> dict[str, list[Finding]]:
    model, top = cases.model, cases.explain.top if cases.explain else 0
    findings: dict[str, list[Finding]] = {case_id: [] for case_id in cases.samples.table.index}
    for target, found in cases.predictions.items():
        link, explanations = model.chain.links.get(target), {}
        if link is not None and (attributions := cases.explained.get(target)):
            places = link.percentiles(cases.samples)
            pairs = between_methods(attributions, top)
            for case_id, agreement in pairs[pairs["case_id"].isin(places.index)].groupby("case_id"):
                explanations[case_id] = Explanation(
                    attributions.cases.loc[case_id],
                    attributions.scale,
                    pd.DataFrame(
                        {m: table.loc[case_id] for m, table in attributions.by_method.items()}
                    ),
                    cases.samples.table.loc[case_id],
                    places.loc[case_id],
                    agreement,
                    attributions.features,
                )
        known = pd.DataFrame()
        if cases.truth is not None:
            known = cases.truth[found.outcome.known(cases.truth)]
        for (case_id, own), result in zip(findings.items(), _results(cases, found), strict=True):
            truth = result.truth(known.loc[case_id]) if case_id in known.index else None
            own.append(Finding(target, result, explanations.get(case_id), truth))
    return findings


def _results(
    cases: PredictedCases, found: Prediction
) -> Iterator[ClassFinding | NumberFinding | SurvivalFinding]:
    outcome, link = found.outcome, cases.model.chain.links.get(found.outcome.name)
    conformal = cases.model.training.conformal.get(outcome.name)
    sets = conformal.sets(found, cases.coverage) if conformal and cases.coverage else {}
    for case_id in cases.samples.ids:
        scores, decided = found.scores.loc[case_id], found.decided[case_id]
        if isinstance(outcome, Survival):
            assert link and link.baseline_
            yield SurvivalFinding(outcome, decided, scores, link.baseline_)
        elif isinstance(outcome, Regression):
            yield NumberFinding(outcome, scores)
        else:
            threshold = link.threshold_ if link and outcome.binary else None
            yield ClassFinding(outcome, decided, scores, threshold, sets.get(case_id))


def _crop_maps(cases: PredictedCases, device: str) -> dict[str, list[_CropMap]]:
    """For the predicted class of each target, or its one output."""
    links = {target: link for target, link in cases.model.chain.links.items() if link.uses_cnn}
    if not links or not cases.explain or not cases.explain.maps or not len(cases.mapped):
        return {}
    from radnet.explain.images import image_maps, networks_on

    networks = {target: networks_on(link.cnns, device) for target, link in links.items()}
    maps: dict[str, list[_CropMap]] = {}
    with progress("Mapping the CNN's evidence", len(cases.mapped)) as advance:
        for case_id in cases.mapped:
            crop = cases.measured[case_id].crop
            for target, link in links.items():
                settings = link.settings
                assert settings.cnn is not None and crop is not None
                outcome, decided = settings.outcome, cases.predictions[target].decided[case_id]
                predicted = outcome.labels.index(decided) if outcome.outputs > 1 else 0
                found = image_maps(
                    networks[target],
                    crop,
                    predicted,
                    settings.layout.channels,
                    cases.explain.maps,
                    cases.seed,
                )
                maps.setdefault(case_id, []).extend(
                    _CropMap(Evidence(target, channel, method), values, settings.cnn.crop_mm)
                    for (channel, method), values in found.items()
                )
            advance()
    return maps


def _views(images: _Images, findings: Sequence[Finding], folder: Path) -> Views:
    """Also writes the CNN's maps into `folder`, on the user's grid."""
    scan, mask = images.prepared.scan(), images.masked.path if images.masked else None
    scene = Scene.of(scan, images.protocol, mask, images.reference)
    overlays = [measured_overlay(sitk.ReadImage(path), one, scan) for path, one in images.maps]
    results = {finding.target: finding.result for finding in findings}
    lesion = scene.region_image(images.protocol.lesion) if images.evidence else None
    for about, values, size_mm in images.evidence:
        image = crop_as_image(values, lesion, size_mm)
        folder.mkdir(parents=True, exist_ok=True)
        name = file_stem(".".join(filter(None, about)))
        sitk.WriteImage(scan.to_user_grid(image, labels=False), folder / f"{name}.nii.gz")
        sign, directions = results[about.target].map_key
        overlays.append(evidence_overlay(image * sign, about, directions, scan))
    return views_of(replace(scene, overlays=[one for one in overlays if one]))
