"""A methods section, written from the settings that ran."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from radnet.cohort.protocol import Protocol
from radnet.cohort.split import Validation
from radnet.evaluation.bootstrap import RESAMPLES
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.models.classifier import Classifier
from radnet.models.groups import kept_columns
from radnet.models.settings import CombatSettings, Search, Step
from radnet.report.names import word
from radnet.report.text import listed, readable

_UNITS = {"mr": "MRI was z-scored", "ct": "CT stayed in HU", "pet": "PET was in SUV"}
_COMBAT = {
    "combat": "parametric empirical Bayes",
    "combat_nonparametric": "non-parametric empirical Bayes",
    "combat_no_eb": "no empirical Bayes",
}


@dataclass(frozen=True)
class Methods:
    protocol: Protocol | None
    features: FeatureSettings | None
    # A sentence on where the masks came from.
    segmenter: str
    pretrained: PretrainedSettings | None
    validation: Validation

    def imaging(self) -> Iterator[str]:
        protocol, features = self.protocol, self.features
        if protocol is None or features is None:
            return
        if brain := protocol.brain:
            steps = {
                "rigidly registered to each other": brain.register and len(protocol.channels) > 1,
                "skull-stripped": brain.strip_skull,
            }
            if done := [step for step, on in steps.items() if on]:
                yield f"Sequences were {listed(done)}, unless they already were."
            yield from ["Bias fields were removed with N4."] * brain.n4
            yield from ["Scans were registered to an atlas."] * bool(brain.atlas)
        units = _UNITS if protocol.normalise else _UNITS | {"mr": "MRI was not normalised"}
        yield (
            f"{listed(map(word, protocol.channels))} images were resampled to "
            f"{protocol.spacing:g} mm voxels; {listed(units[m] for m in features.radiomics)}."
        )
        yield self.segmenter
        engine = (
            "PyRadiomics"
            if features.engine == "pyradiomics"
            else "radnet, with PyRadiomics' definitions,"
        )
        regions = listed(map(word, features.measured(protocol)))
        yield f"Features were computed by {engine} in the {regions}."
        for modality, params in features.radiomics.items():
            score = ""
            if ith := features.ith and features.ith[modality]:
                score = f", and the ITH score from {ith.clusters} clusters in {ith.dimensions}D"
            yield (
                f"For {modality.upper()} these were {listed(params['featureClass'])} features of "
                f"{_binned_images(params)}{score}."
            )
        if flags := features.flagged(protocol):
            yield f"Flags said whether the {listed(map(word, flags))} were present."
        if self.pretrained:
            yield "A frozen pretrained encoder added an embedding of three planes of each channel."

    def evaluation(self, held_out: bool, explainers: Iterable[str]) -> Iterator[str]:
        how = self.validation
        yield {
            "repeated": f"The training patients were split at random {how.repeats} times, "
            f"stratified by outcome, with {how.test_share or 0:.0%} predicted each time; metrics "
            "are means over the splits.",
            "sites": "Each site was predicted by a model fitted on the other sites.",
            "none": "The model was fitted on every case, and not evaluated.",
        }.get(
            how.name,
            f"The training patients were cross-validated in {how.folds} folds, stratified by "
            "outcome, and the predictions pooled.",
        )
        if how.name != "none":
            yield "All steps that learn from features were refitted each time, split by patient."
            yield from [
                "The final model was then applied once to the held-out patients."
            ] * held_out
            yield (
                f"Intervals are percentiles of {RESAMPLES:,} bootstrap resamples of patients. "
                "Models were compared by DeLong's and McNemar's tests, and subgroups by the "
                "unpaired DeLong and Fisher's tests, with Holm's correction."
            )
        if used := listed(map(readable, dict.fromkeys(explainers))):
            yield f"Predictions were explained by {used}, against a summary of the training cohort."
        yield f"The software was radnet {version('radnet')}."


def _binned_images(params: dict[str, Any]) -> str:
    """A filter may have bins of its own."""
    images: dict[str, list[str]] = {}
    for name, own in params["imageType"].items():
        setting = params["setting"] | own
        count = setting.get("binCount")
        bins = f"{count} bins" if count else f"a bin width of {setting['binWidth']:g}"
        images.setdefault(bins, []).append(name)
    return listed(f"the {listed(names)} images with {bins}" for bins, names in images.items())


def modelling(target: str, link: Classifier, columns: Sequence[str]) -> Iterator[str]:
    recipe, members = link.recipe, link.head_.members
    kept = kept_columns(columns, recipe.groups, recipe.layout)
    clinical = [name for name in recipe.layout.clinical if name in kept]
    among = f", among them {listed(clinical)}" if clinical else ""
    yield f"For {target} there were {len(kept)} candidate predictors{among}."
    if kept != kept_columns(columns, replace(recipe.groups, filter=None), recipe.layout):
        yield f"Of the filters, only {recipe.groups.filter} was used."
    if recipe.groups.only:
        yield f"Only the groups {listed(recipe.groups.only)} were used."
    if recipe.groups.without:
        yield f"The groups {listed(recipe.groups.without)} were left out."
    yield (
        "Missing values took the training median, and numbers were scaled by the median and "
        "interquartile range, with outliers compressed."
    )
    if isinstance(combat := recipe.harmonize, CombatSettings):
        keeping = f", keeping the effects of {listed(combat.covariates)}" * bool(combat.covariates)
        yield f"Sites were harmonised by ComBat with {_COMBAT[combat.name]}{keeping}."
    if steps := next(iter(members.values())).candidate.select:
        kept_count = len(set(link.preprocessor_.encoder.sources))
        yield f"Selection by {', then '.join(map(_step, steps))} kept {kept_count} of them."
    if link.uses_cnn and recipe.cnn:
        use = (
            "was trained jointly with the network"
            if link.cnn_ is None
            else "added its cross-fitted score"
        )
        yield f"A 3D CNN on a {recipe.cnn.crop_mm:g} mm cube around the lesion {use}."
    balance = recipe.balance.name
    yield (
        "Classes were not rebalanced."
        if balance == "none"
        else f"Classes were balanced by {balance}."
    )
    chosen = listed(_step(member.candidate.model) for member in members.values())
    inner = f"{recipe.inner_folds}-fold inner cross-validation"
    repeated = inner + f" with {recipe.inner_repeats} repeats" * (recipe.inner_repeats > 1)
    if recipe.model.method == "best":
        yield f"Of {listed(recipe.model.members)}, {repeated} chose {chosen}."
    else:
        blend = f"the {recipe.model.method} ensemble of " * (len(members) > 1)
        yield f"The classifier was {blend}{chosen}."
    if recipe.search.name != "none":
        yield f"Settings were tuned by {_search(recipe.search)} for the AUC in {repeated}."
    if recipe.calibration != "none":
        yield f"Probabilities were calibrated by a sigmoid fitted in {inner}."
    if len(recipe.classes) == 2:
        fixed = isinstance(recipe.threshold, float)
        how = "fixed" if fixed else f"that with the best {recipe.threshold} in {inner}"
        yield f"The threshold for {recipe.classes[1]}, {link.threshold_:.2f}, was {how}."


def _search(search: Search) -> str:
    """As it ran: a part of the grid is a random search, and any search of all of it a grid."""
    if search.trials is None:
        return "grid search"
    kind = "Bayesian" if search.name == "bayesian" else "random"
    return f"{kind} search with up to {search.trials} trials"


def _step(step: Step) -> str:
    params: dict[str, Any] = {
        k: v for k, v in step.params.items() if v is not None and k != "max_iter"
    }
    return f"{step.name} ({', '.join(f'{name} {value}' for name, value in params.items())})"
