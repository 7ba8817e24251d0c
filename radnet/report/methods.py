"""A methods section, written from the settings that ran."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from sklearn.base import clone

from radnet.cohort.outcome import Outcome, Survival
from radnet.cohort.pairs import Delta
from radnet.cohort.protocol import Protocol
from radnet.cohort.split import Validation
from radnet.estimators.estimator import Estimator
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.estimators.search import SearchGrid
from radnet.estimators.settings import CombatSettings, ModelSettings, Search, Step
from radnet.evaluation.bootstrap import RESAMPLES
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.features.table import Feature
from radnet.report.names import word
from radnet.report.region_methods import region_methods
from radnet.report.text import readable, with_article
from radnet.text import listed

_UNITS = {"mr": "MRI z-scored", "ct": "CT in HU", "pet": "PET in SUV"}
_CRITERIA = {"youden": "Youden index", "f1": "F1"}
_COMBAT = {
    "combat": "parametric empirical Bayes",
    "combat_nonparametric": "non-parametric empirical Bayes",
    "combat_no_eb": "no empirical Bayes",
}

_STEPS = {
    "logistic": "logistic regression",
    "cox": "Cox regression",
    "linear": "linear regression",
    "lda": "linear discriminant analysis",
    "forest": "random forest",
    "rfe": "recursive feature elimination",
}

_STATISTICS = {
    "regression": (
        "Agreement was measured by Lin's concordance coefficient and Bland and Altman's limits.",
        "Any prediction interval was conformal, from other patients' cross-validated errors.",
    ),
    "survival": (
        "The C-index is Harrell's, of the pairs of cases that one fitted model predicted.",
        "Uno's C, the cumulative/dynamic AUC and the Brier score were weighted by the inverse "
        "Kaplan-Meier probability of remaining uncensored.",
        "Risk groups were compared by the log-rank test and a Cox model with Wald's interval, and "
        "proportional hazards were tested on the Schoenfeld residuals of the risk.",
    ),
}


@dataclass(frozen=True)
class Methods:
    protocol: Protocol | None
    features: FeatureSettings | None
    # A sentence on where the masks came from.
    segmenter: str
    pretrained: PretrainedSettings | None
    # None where a saved model was evaluated.
    validation: Validation | None = None
    # Whether a column of the table said who is held out.
    split_given: bool = False
    delta: Delta | None = None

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
        channels = listed(map(word, protocol.channels))
        units = [_UNITS[m] for m in features.radiomics if m != "mr" or protocol.normalise]
        grid = (
            "read on their own grids"
            if protocol.own_grid
            else f"resampled to {protocol.spacing:g} mm voxels"
        )
        raw = ["MRI on the scanner's scale"] * (len(units) < len(features.radiomics))
        yield f"{channels} images were {grid}, with {listed(units + raw)}."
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
            if first := listed(_preparation(params["setting"])):
                yield f"For radiomic features, the {modality.upper()} images were then {first}."
        if flags := features.flagged(protocol):
            yield f"Flags said whether the {listed(map(word, flags))} were present."
        if features.measured(protocol) != (protocol.lesion,) and features.absent_size is not None:
            yield f"An absent region had a volume, area and lengths of {features.absent_size:g}."
        yield from region_methods(features)
        if self.pretrained:
            yield "A frozen pretrained encoder added an embedding of three planes of each channel."

    def evaluation(
        self, outcome: Outcome, held_out: bool, tests: Iterable[str], explainers: Iterable[str]
    ) -> Iterator[str]:
        if delta := self.delta:
            relative = ", which is the difference over the size of the first value"
            yield (
                f"Each patient had one row, with the features of the first scan and their "
                f"{delta.kind} change {delta.span}{relative * (delta.kind == 'relative')}. "
                "Patients who lacked either scan were left out, and the time between the scans "
                "was no predictor."
            )
        intervals = (
            f"The interval of {with_article(outcome.metric)} is the percentiles of {RESAMPLES:,} "
            "resamples of patients."
        )
        tests = [intervals, *_STATISTICS.get(outcome.task, ()), *tests]
        if (how := self.validation) is None:
            yield "A saved model was applied to every case with an outcome, and not fitted again."
            yield from tests
            yield f"The software was radnet {version('radnet')}."
            return
        if held_out and self.split_given:
            yield "The cohort table said which patients were held out."
        elif held_out:
            second = (
                f", and another {how.validation_share:.0%} for validation"
                if how.validation_share
                else ""
            )
            yield (
                f"At random and stratified by outcome, {how.test_share:.0%} of the patients were "
                f"held out for testing{second}."
            )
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
            yield from tests
        if used := listed(map(readable, dict.fromkeys(explainers))):
            yield f"Predictions were explained by {used}, against a summary of the training cohort."
        yield f"The software was radnet {version('radnet')}."


def _preparation(setting: dict[str, Any]) -> Iterator[str]:
    """What PyRadiomics' settings do to an image before any filter."""
    if setting.get("normalize"):
        yield f"z-scored over the whole image and scaled by {setting['normalizeScale']:g}"
        if limit := setting.get("removeOutliers"):
            yield f"clipped at {limit:g} standard deviations"
    if spacing := setting.get("resampledPixelSpacing"):
        edges = " x ".join(f"{edge:g} mm" if edge else "unchanged" for edge in spacing)
        yield f"resampled to {edges} by {setting['interpolator']}"
    if limits := setting.get("resegmentRange"):
        yield f"resegmented to the {setting['resegmentMode']} range {list(limits)}"
    if setting.get("force2D"):
        yield "measured within slices"


def _binned_images(params: dict[str, Any]) -> str:
    """A filter may have bins of its own."""
    images: dict[str, list[str]] = {}
    for name, own in params["imageType"].items():
        setting = params["setting"] | own
        count = setting.get("binCount")
        bins = f"{count} bins" if count else f"a bin width of {setting['binWidth']:g}"
        bins += ", within slices" * bool(own.get("force2D"))
        images.setdefault(bins, []).append(name)
    return listed(f"the {listed(names)} images with {bins}" for bins, names in images.items())


def modelling(target: str, link: Estimator, columns: Sequence[Feature]) -> Iterator[str]:
    settings, outcome, members = link.settings, link.settings.outcome, link.head_.members
    kept = kept_columns(columns, settings.groups)
    clinical = [name for name in settings.layout.clinical if name in kept]
    among = f", among them {listed(clinical)}" if clinical else ""
    yield f"For {target} there were {len(kept)} candidate predictors{among}."
    if kept != kept_columns(columns, replace(settings.groups, filter=None)):
        yield f"Of the filters, only {settings.groups.filter} was used."
    if settings.groups.only:
        yield f"Only the groups {listed(settings.groups.only)} were used."
    if settings.groups.without:
        yield f"The groups {listed(settings.groups.without)} were left out."
    yield (
        "Missing values took the training median, and numbers were scaled by the median and "
        "interquartile range, with outliers compressed by the inverse hyperbolic sine."
    )
    yield from ["Categories were one-hot coded."] * bool(link.preprocessor_.encoder.categories)
    if isinstance(combat := settings.harmonize, CombatSettings) and (
        fitted := link.preprocessor_.combat
    ):
        keeping = f", keeping the effects of {listed(combat.covariates)}" * bool(combat.covariates)
        yield (
            f"The {len(fitted.sites)} sites with at least {combat.smallest_site} training patients "
            f"were harmonised by ComBat with {_COMBAT[combat.name]}{keeping}."
        )
    if steps := next(iter(members.values())).candidate.select:
        kept_count = len(set(link.preprocessor_.encoder.sources))
        always = ", counting the clinical ones, which were exempt"
        always *= bool(clinical) and not settings.select_clinical
        yield f"Selection by {', then '.join(map(_step, steps))} kept {kept_count} of them{always}."
        if outcome.outputs == 1 and {"anova", "ttest", "correlation"} & {s.name for s in steps}:
            yield f"Each predictor was judged by {outcome.feature_test}."
    if link.uses_cnn and settings.cnn:
        use = (
            "was trained jointly with the network"
            if link.cnn_ is None
            else "added its cross-fitted score"
        )
        if (share := link.head_.blend.cnn_share) is not None:
            use = f"got a weight of {share:g} in the {outcome.scale}, chosen by cross-validation"
        if link.ignores_cnn:
            use = "did not improve the inner cross-validation, and got no weight"
        yield f"A {settings.cnn}, {use}."
    if (balance := settings.balance.name) != "none":
        yield f"Classes were balanced by {balance}."
    elif outcome.outputs > 1:
        yield "Classes were not rebalanced."
    chosen = listed(_step(member.candidate.model) for member in members.values())
    inner = f"{settings.inner_folds}-fold inner cross-validation"
    repeated = inner + f" with {settings.inner_repeats} repeats" * (settings.inner_repeats > 1)
    if settings.model.method == "best":
        yield f"Of {listed(settings.model.members)}, {repeated} chose {chosen}."
    else:
        blend = f"the {settings.model.method} ensemble of " * (len(members) > 1)
        yield f"The model was {blend}{chosen}."
    if tried := _most_candidates(settings):
        search, metric = _search(settings.search, tried), readable(outcome.metric)
        yield f"Settings were tuned by {search} for the {metric} in {repeated}."
    if isinstance(outcome, Survival):
        yield (
            "A Cox model on out-of-fold predictions for the training patients scaled the output to "
            "a log hazard ratio. Breslow's baseline hazard, and the median that divides the risk "
            "groups, came from the same predictions."
        )
    if settings.calibration != "none":
        yield f"Probabilities were calibrated by a sigmoid fitted in {inner}."
    if settings.outcome.positive:
        fixed = isinstance(settings.threshold, float)
        how = (
            "fixed"
            if fixed
            else f"that with the best {_CRITERIA[str(settings.threshold)]} in {inner}"
        )
        yield f"The positive class was {settings.outcome.positive}."
        yield f"Its threshold, {link.threshold_:.2f}, was {how}."


def _most_candidates(settings: ModelSettings) -> int:
    """The size of the largest grid, or 0 if there was nothing to choose."""
    most = max(SearchGrid(settings.select, model).size for model in settings.model.members.values())
    return most if settings.search.name != "none" and most > 1 else 0


def _search(search: Search, candidates: int) -> str:
    """As it ran: a part of the grid is a random search, and any search of all of it a grid."""
    if search.trials is None or search.trials >= candidates:
        return "grid search"
    kind = "Bayesian" if search.name == "bayesian" else "random"
    return f"{kind} search with up to {search.trials} trials"


def _step(step: Step) -> str:
    if not isinstance(step.implementation, type | None):
        given = {name: value for name, value in step.params.items() if name != "emphasis"}
        return " ".join(repr(clone(step.implementation).set_params(**given)).split())
    params: dict[str, Any] = {
        k: v for k, v in step.params.items() if v is not None and k != "max_iter"
    }
    values = ", ".join(f"{name} {value}" for name, value in params.items())
    return f"{_STEPS.get(step.name, step.name)} ({values})"
