"""Patients' pages and image maps, as training and prediction both write them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Regression, Survival
from radnet.cohort.protocol import Protocol
from radnet.estimators.chain import Prediction
from radnet.execution.console import progress
from radnet.execution.runner import Runner
from radnet.explain.agreement import between_methods
from radnet.explain.attributions import Explained
from radnet.explain.settings import ExplainSettings
from radnet.features.crop import crop_as_image
from radnet.features.table import FeatureTable
from radnet.files import file_stem
from radnet.model import Model
from radnet.pipeline.masks import CohortMasks
from radnet.pipeline.measurement import Measurements, region_masks
from radnet.pipeline.stages import MaskedScan
from radnet.report.findings import ClassFinding, NumberFinding, SurvivalFinding
from radnet.report.patient import CasePrediction, Explanation, Finding, PatientPage
from radnet.report.views import Views, three_planes

# A map on the CNN's crop and that crop's size in mm, by its target, channel and method.
CropMaps = dict[tuple[str, str | None, str], tuple[FloatArray, float]]
ClusterMaps = Mapping[tuple[str, str], Path]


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


@dataclass(frozen=True)
class SegmentedCases:
    """What there is to show about the cases that have a mask, predicted or not."""

    protocol: Protocol
    masks: CohortMasks
    measured: Mapping[str, Measurements]
    synthetic: bool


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
    if predicted and not segmented and (protocol := predicted.model.inputs.protocol):
        masks = {k: predicted.masks.masks[k] for k in predicted.samples.ids}
        segmented = SegmentedCases(
            protocol,
            replace(predicted.masks, masks=masks),
            predicted.measured,
            predicted.model.inputs.synthetic,
        )
    said = _predictions(predicted) if predicted else {}
    maps = _crop_maps(predicted, runner.device) if predicted else {}
    masks = segmented.masks.masks if segmented else {}
    measured = segmented.measured if segmented else {}
    synthetic = (
        segmented.synthetic if segmented else bool(predicted and predicted.model.inputs.synthetic)
    )
    jobs = {
        case_id: (
            PatientPage(case_id, synthetic, status, has_report, said.get(case_id)),
            masks.get(case_id),
            measured[case_id].maps if case_id in measured else {},
            maps.get(case_id, {}),
        )
        for case_id, status in runner.statuses({**masks, **said}).iterrows()
    }
    protocol = segmented.protocol if segmented else None
    if jobs:
        (folder / "reports").mkdir()

    def write(job: tuple[PatientPage, MaskedScan | None, ClusterMaps, CropMaps], _: object) -> None:
        page, masked, clusters, own_maps = job
        name, views = file_stem(page.case_id), None
        if masked is not None and protocol is not None:
            views = _views(folder / "maps" / name, masked, protocol, clusters, own_maps)
        (folder / "reports" / f"{name}.html").write_text(page.render(views), encoding="utf-8")

    writing = runner.auxiliary()
    writing.each("Writing patients' pages", write, jobs, parallel=bool(masks))
    return runner.review_failures(writing, "the page could not be written")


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
        for (case_id, own), result in zip(findings.items(), _results(cases, found), strict=True):
            own.append(Finding(target, result, explanations.get(case_id)))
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
            yield ClassFinding(decided, scores, threshold, sets.get(case_id))


def _crop_maps(cases: PredictedCases, device: str) -> dict[str, CropMaps]:
    """For the predicted class of each target, or its one output."""
    links = {target: link for target, link in cases.model.chain.links.items() if link.uses_cnn}
    if not links or not cases.explain or not cases.explain.maps or not len(cases.mapped):
        return {}
    from radnet.explain.images import image_maps, networks_on

    networks = {target: networks_on(link.cnns, device) for target, link in links.items()}
    maps: dict[str, CropMaps] = {}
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
                for name, values in found.items():
                    maps.setdefault(case_id, {})[target, *name] = values, settings.cnn.crop_mm
            advance()
    return maps


def _views(
    folder: Path,
    masked: MaskedScan,
    protocol: Protocol,
    clusters: ClusterMaps,
    maps: CropMaps,
) -> Views:
    """Write the maps on the user's grid, and draw them over the scan."""
    scan, mask = masked.load()
    lesion = region_masks(scan, mask, protocol)[protocol.lesion]
    placed = {name: crop_as_image(values, lesion, size) for name, (values, size) in maps.items()}
    for name, image in placed.items():
        folder.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(
            scan.to_user_grid(image, labels=False),
            folder / f"{file_stem('.'.join(filter(None, name)))}.nii.gz",
        )
    cluster_maps = {channel: sitk.ReadImage(path) for (channel, _), path in clusters.items()}
    return three_planes(scan, mask, protocol, masked.source, placed, cluster_maps)
