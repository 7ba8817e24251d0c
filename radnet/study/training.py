"""From a study's design to validated models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from radnet.cohort.split import Split, require_patients
from radnet.errors import InputError
from radnet.estimators.chain import Plan
from radnet.estimators.preprocessing.groups import check_groups
from radnet.evaluation.validation import ValidatedModel, validate
from radnet.execution.console import console, progress
from radnet.execution.runner import Runner
from radnet.features.table import FeatureTable
from radnet.model import Bundle, Study
from radnet.model.review import experience
from radnet.model.segmenters import segmenter_source
from radnet.pipeline import cohorts
from radnet.pipeline.masks import CohortMasks, cohort_masks
from radnet.pipeline.measurement import Measurements
from radnet.settings.commands import TrainSettings
from radnet.study.design import Design
from radnet.study.estimate import estimate
from radnet.study.plans import model_plans
from radnet.study.predictors import left_out_lines, used_line
from radnet.study.references import Reference, references, with_members


@dataclass(frozen=True)
class Trained:
    design: Design
    bundle: Bundle
    masks: CohortMasks
    measured: Mapping[str, Measurements]
    # These two hold the cases that did not fail.
    samples: FeatureTable
    split: Split
    # The primary model comes first.
    models: list[ValidatedModel]
    references: list[ValidatedModel]
    # The names of those that are the primary model on a part of the data.
    refitted: list[str]
    plan: Plan

    def explanation_order(self, seed: int) -> pd.Index:
        """The cases in the order in which to explain them: held-out ones first, each at random."""
        shuffled = self.split.parts.sample(frac=1, random_state=seed).index
        return shuffled[(~shuffled.isin(self.split.held_out)).argsort(kind="stable")]


def train(runner: Runner, design: Design, settings: TrainSettings) -> Trained:
    cohort, protocol = design.cohort, design.protocol
    plans = model_plans(design, settings)
    features = settings.features.resolved(protocol) if protocol else None
    pretrained = settings.pretrained()
    if settings.estimate:
        console.print(str(estimate(plans, design, settings)))
    for line in left_out_lines(design.predictors):
        console.print(line)
    masks, measured = CohortMasks({}, None, pd.DataFrame()), None
    if protocol and features:
        source = segmenter_source(settings.segmenter, protocol, settings.typed)
        scans = cohorts.prepare_scans(runner, cohort, protocol)
        cohorts.refuse_shared_images(scans, cohort)
        _require_enough(runner, design)
        kept_apart = cohort.sites if settings.validation.name == "sites" else cohort.patients
        masks = cohort_masks(runner, scans, kept_apart[design.split.training], protocol, source)
        measured = cohorts.measure_cases(
            runner, masks.masks, protocol, features, pretrained, settings.cnn
        )
        _require_enough(runner, design)
    samples = cohorts.to_samples(cohort, measured)
    for recipe in plans[0].recipes.values():
        check_groups(samples.table, recipe.groups, recipe.layout, recipe.cnn is not None)
    console.print(used_line(samples.table, plans[0]))
    split = design.split.subset(samples.table.index)

    def fit(title: str, plans: list[Plan], samples: FeatureTable) -> list[ValidatedModel]:
        return validate(
            title, plans, samples, design.outcomes, split, runner.device, runner.workers
        )

    models = fit("Fitting classifiers", plans, samples)
    chain = models[0].chain
    primary = with_members(plans[0], {t: link.head_.members for t, link in chain.links.items()})
    others = list(references(primary, design, settings, samples)) if split.rounds else []
    compared, warnings = _fit_references(others, fit)
    design = replace(design, warnings=(*design.warnings, *warnings))

    needed = {name for link in chain.links.values() for name in link.preprocessor_.needed}
    study = Study(
        synthetic=settings.data.demo is not None,
        predictors={
            name: kind for name, kind in design.predictors.numeric.items() if name in needed
        },
        sites=tuple(sorted(cohort.sites[split.training].dropna().unique())),
        protocol=protocol,
        features=features,
        pretrained=pretrained,
        id_header=settings.data.id,
        patient_header=settings.data.patient,
    )
    known = experience(models[0], design, samples.subset(split.training), masks.masks)
    bundle = Bundle(study, masks.segmenter, chain, design.model_warnings, known)
    refitted = [other.plan.name for other in others if other.is_primary]
    return Trained(
        design, bundle, masks, measured or {}, samples, split, models, compared, refitted, plans[0]
    )


def _fit_references(
    others: Sequence[Reference],
    fit: Callable[[str, list[Plan], FeatureTable], list[ValidatedModel]],
) -> tuple[list[ValidatedModel], list[str]]:
    fitted, warnings = [], []
    if not others:
        return [], []
    with progress("Fitting reference models", len(others)) as advance:
        for other in others:
            try:
                fitted += fit(other.plan.name, [other.plan], other.samples)
            except InputError as error:
                warnings.append(f"There is no comparison with {other.plan.name}: {error}")
            advance()
    return fitted, warnings


def _require_enough(runner: Runner, design: Design) -> None:
    usable = design.split.training.difference(list(runner.failed))
    try:
        require_patients(design.cohort.patients[usable], design.outcomes, 2)
    except InputError as error:
        case_id, reason = next(iter(runner.failed.items()))
        raise InputError(
            f"{len(runner.failed)} of {len(design.cohort.ids)} cases failed, which leaves too few "
            f"to train on. `radnet check` lists their problems. The first, {case_id}: {reason}"
        ) from error
