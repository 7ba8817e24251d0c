"""The one estimator: preprocessing, the CNN, selection, the model and its threshold."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome import Survival
from radnet.estimators.background import percentile_places, quantiles, summarise
from radnet.estimators.baseline_hazard import BaselineHazard
from radnet.estimators.lasso_path import lasso_path
from radnet.estimators.learners import new_learner
from radnet.estimators.member import Blend, Candidate, Head
from radnet.estimators.preprocessing.groups import kept_columns, kept_crop_channels
from radnet.estimators.preprocessing.preprocessor import Preprocessor
from radnet.estimators.preprocessing.selection import new_selector
from radnet.estimators.scoring import best_threshold, fit_calibration
from radnet.estimators.search import SearchGrid, tune
from radnet.estimators.settings import ModelSettings
from radnet.estimators.training_set import InnerScores, TrainingSet
from radnet.execution.cache import make_key
from radnet.features.table import CNN, FeatureTable
from radnet.files import write_json
from radnet.registry import adapter

if TYPE_CHECKING:
    from radnet.estimators.cnn import CrossFittedCnn
    from radnet.networks.cnn import LesionCnn

# The weights that are tried for the CNN in a vote. Of equals the first wins.
_CNN_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def check_steps(settings: ModelSettings) -> None:
    """Refuse a missing library or a wrong setting before anything is fitted."""
    for step in settings.select:
        new_selector(step)
    for step in settings.model.members.values():
        new_learner(step, settings).check()


class Estimator(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator of one outcome. `y` is that outcome's encoded truth."""

    preprocessor_: Preprocessor
    cnn_: "CrossFittedCnn | None"
    head_: Head
    # Above this score, the second of two classes or the high risk group is predicted.
    threshold_: float
    baseline_: BaselineHazard | None
    background_: FloatArray
    quantiles_: FloatArray
    # What a search or model=best tried, best first. It is not saved with the model.
    leaderboard_: list[dict[str, Any]]
    # With `trace`, the path of any lasso. It is not saved either.
    lasso_path_: pd.DataFrame | None = None

    def __init__(self, settings: ModelSettings, device: str = "cpu", trace: bool = False) -> None:
        self.settings, self.device, self.trace = settings, device, trace

    @property
    def classes_(self) -> IntArray:
        return np.arange(self.settings.outcome.outputs)

    def fit(
        self, X: FeatureTable | pd.DataFrame, y: np.ndarray, shared: dict[str, Any] | None = None
    ) -> "Estimator":
        """Classifiers fitted on the same rows and outcome may share work through `shared`."""
        self._fit(
            FeatureTable.of(X, self.settings.layout.clinical),
            np.asarray(y, dtype=int if self.settings.outcome.outputs > 1 else float),
            {} if shared is None else shared,
        )
        return self

    def fit_out_of_fold(
        self, samples: FeatureTable, y: np.ndarray, shared: dict[str, Any]
    ) -> FloatArray:
        """Fit, and return each training row's probabilities from the inner folds."""
        training, scores = self._fit(samples, y, shared)
        with threadpool_limits(1, "blas"):
            each = [training.out_of_fold(m.candidate) for m in self.head_.members.values()]
        return self.settings.outcome.scores(self.head_.blend(each, scores))

    def inputs(self, samples: FeatureTable) -> FloatArray:
        """The head's input matrix: the preprocessed table, then the CNN's columns."""
        table = self.preprocessor_.transform(samples)
        if not self.uses_cnn:
            return table
        assert samples.crops is not None
        if self.cnn_ is not None:
            return np.hstack([table, self.cnn_.columns(samples.crops)])
        assert self.head_.only is not None
        return np.hstack([table, self.head_.only.dnn.columns(samples.crops)])

    @property
    def uses_cnn(self) -> bool:
        settings = self.settings
        return bool(settings.cnn and kept_crop_channels(settings.groups, settings.layout)[0])

    @property
    def ignores_cnn(self) -> bool:
        """Whether its CNN has no weight, because it did not help in the inner folds."""
        if self.uses_cnn and self.settings.joint and self.head_.only:
            return all(network.ignores_cnn for network in self.head_.only.dnn.networks)
        return self.head_.blend.cnn_share == 0

    @property
    def cnns(self) -> list["LesionCnn"]:
        if self.cnn_ is not None:
            return self.cnn_.networks
        return self.head_.only.dnn.cnns if self.uses_cnn and self.head_.only else []

    @property
    def sources(self) -> list[str]:
        """For each of the head's inputs, the feature that it comes from."""
        table = self.preprocessor_.encoder.sources
        return table + [CNN.name] * (self.background_.shape[1] - len(table))

    def summary(self) -> str:
        """What it predicts, from how many features, and with which models."""
        members = self.head_.members.values()
        names = ", ".join(dict.fromkeys(member.candidate.model.name for member in members))
        if len(self.settings.model.members) == 1:
            (names,) = self.settings.model.members
        return f"{self.settings.outcome} from {len(set(self.sources))} features with {names}"

    def percentiles(self, samples: FeatureTable) -> pd.DataFrame:
        """Each numeric predictor's percentile among the training cases."""
        names = list(self.preprocessor_.encoder.numbers)
        inputs = self.preprocessor_.transform(samples)[:, : len(names)]
        places = percentile_places(inputs, self.quantiles_[:, : len(names)])
        return pd.DataFrame(places, samples.table.index, names).where(samples.table[names].notna())

    def predict_proba(self, X: FeatureTable | pd.DataFrame) -> FloatArray:
        """The outcome's scores, which for classes are their probabilities."""
        check_is_fitted(self, "head_")
        inputs = self.inputs(FeatureTable.of(X, self.settings.layout.clinical))
        return self.scores(self.head_.logits(inputs))

    def scores(self, logits: FloatArray) -> FloatArray:
        outcome = self.settings.outcome
        if self.baseline_ and isinstance(outcome, Survival):
            return np.hstack([logits, self.baseline_.survival(logits[:, 0], outcome.times)])
        return outcome.scores(logits)

    def predict(self, X: FeatureTable | pd.DataFrame) -> IntArray:
        return self.decide(self.predict_proba(X))

    def decide(self, scores: FloatArray) -> IntArray:
        return self.settings.outcome.decide(scores, self.threshold_)

    def _fit(
        self, samples: FeatureTable, truth: np.ndarray, shared: dict[str, Any]
    ) -> tuple[TrainingSet, FloatArray]:
        """Returns the training set, and the CNN's out-of-fold columns if it shares the vote."""
        settings = self.settings
        check_steps(settings)
        settings.outcome.require_fittable(truth)
        scores: FloatArray = np.empty((len(samples), 0))
        self.cnn_, self.baseline_, inner_scores = None, None, None
        if self.uses_cnn and not settings.joint:
            self.cnn_, scores, inner_scores = self._cross_fit(samples, truth, shared)
        if not (self.uses_cnn and settings.joint):
            samples = replace(samples, crops=None)
        # These matrices are too small for threads to pay.
        with threadpool_limits(1, "blas"):
            in_vote, shares = scores[:, :0], self._cnn_shares(samples, truth, scores, shared)
            if shares:
                scores, in_vote, inner_scores = in_vote, scores, None
            training = self._training_set(samples, truth, scores, inner_scores, shared)
            candidates = self._choose(training)
            members = {name: training.fit(candidate) for name, candidate in candidates.items()}
            blend = self._blend(training, list(candidates.values()), in_vote, shares)
            blend, self.threshold_ = self._calibrate(
                training, [*candidates.values()], blend, in_vote
            )
            if self.trace:
                self.lasso_path_ = lasso_path(training.whole, list(members.values()))
        first, rows = next(iter(members.values())), np.arange(len(samples))
        inputs = training.with_embeddings(first, training.whole.inputs, rows)
        self._keep_used(training, Head(members, blend), np.hstack([inputs, in_vote]))
        return training, in_vote

    def _cnn_shares(
        self, samples: FeatureTable, truth: np.ndarray, scores: FloatArray, shared: dict[str, Any]
    ) -> Sequence[float]:
        """The weights to try for the CNN's score, or none if the members take it as a column.

        A vote gives it a weight, since as one column among hundreds it would be lost. Other models
        take the column only if some weight would improve their out-of-fold scores.
        """
        settings, members = self.settings, self.settings.model.members.values()
        if self.cnn_ is None or not kept_columns(samples.columns, settings.groups):
            return ()
        if settings.model.method == "voting" and len(members) > 1:
            return _CNN_SHARES
        without = self._training_set(samples, truth, scores[:, :0], None, shared)
        untuned = [Candidate.untuned(settings.select, model) for model in members]
        return () if self._blend(without, untuned, scores, _CNN_SHARES).cnn_share else (0.0,)

    def _training_set(
        self,
        samples: FeatureTable,
        truth: np.ndarray,
        scores: FloatArray,
        inner_scores: InnerScores | None,
        shared: dict[str, Any],
    ) -> TrainingSet:
        settings, table = self.settings, samples.table
        # Among these columns are a chain's, which differ from model to model.
        clinical = table[table.columns.intersection(settings.layout.clinical)].to_numpy().tolist()
        steps = repr(
            vars(settings) | dict.fromkeys(("model", "search", "calibration", "threshold"))
        )
        key = make_key(
            steps, settings.joint, scores.shape, table.index.tolist(), truth.tolist(), clinical
        )
        if key not in shared:
            shared[key] = TrainingSet(samples, truth, scores, inner_scores, settings, self.device)
        return shared[key]

    def _cross_fit(
        self, samples: FeatureTable, truth: np.ndarray, shared: dict[str, Any]
    ) -> tuple["CrossFittedCnn", FloatArray, InnerScores]:
        from radnet.estimators.cnn import CrossFittedCnn, NestedScores

        assert samples.crops is not None
        settings = self.settings
        seen = kept_crop_channels(settings.groups, settings.layout)
        key = make_key(
            settings.cnn, seen, settings.seed, samples.table.index.tolist(), truth.tolist()
        )
        if key not in shared:
            cnn = CrossFittedCnn(settings)
            patients = samples.patients.to_numpy()
            shared[key] = cnn, cnn.fit(samples.crops, truth, patients, self.device)
            shared[f"{key} nested"] = NestedScores(
                samples.crops, truth, patients, settings, self.device
            )
        cnn, scores = shared[key]
        return cnn, scores, shared[f"{key} nested"]

    def _choose(self, training: TrainingSet) -> dict[str, Candidate]:
        """Each member's best settings or, for model=best, only the best member's."""
        settings, chosen, board = self.settings, {}, []
        for name, model in settings.model.members.items():
            if settings.search.name == "none":
                chosen[name] = Candidate.untuned(settings.select, model)
                if settings.model.method == "best":
                    board.append((name, chosen[name], training.score(chosen[name])))
            else:
                tried = tune(
                    SearchGrid(settings.select, model),
                    settings.search,
                    training.score,
                    settings.seed,
                )
                chosen[name] = tried[0][0]
                board += [(name, *pair) for pair in tried]
        board.sort(key=lambda row: -row[2])
        self.leaderboard_ = [
            {
                "member": name,
                f"inner_{settings.outcome.metric}": score,
                "settings": candidate.describe(),
            }
            for name, candidate, score in board
        ]
        return {board[0][0]: board[0][1]} if settings.model.method == "best" else chosen

    def _blend(
        self,
        training: TrainingSet,
        candidates: list[Candidate],
        cnn: FloatArray,
        shares: Sequence[float],
    ) -> Blend:
        """Stacking and the CNN's share, from out-of-fold scores."""
        outcome, truth, blend = self.settings.outcome, training.truth, Blend()
        stacking = self.settings.model.method == "stacking"
        if not (stacking or cnn.size):
            return blend
        each = [training.out_of_fold(candidate) for candidate in candidates]
        if stacking:
            blend = Blend.stacking(outcome, each, truth)
        if not cnn.size:
            return blend
        if outcome.outputs == 1:
            blend = replace(blend, cnn_scale=fit_calibration(outcome, cnn, truth))
        return max(
            (replace(blend, cnn_share=share) for share in shares),
            key=lambda one: outcome.tuning_score(truth, one(each, cnn)),
        )

    def _calibrate(
        self, training: TrainingSet, candidates: list[Candidate], blend: Blend, cnn: FloatArray
    ) -> tuple[Blend, float]:
        """Calibration, the baseline hazard and the threshold, from out-of-fold scores."""
        settings, outcome, truth = self.settings, self.settings.outcome, training.truth
        source = training.for_calibration if outcome.recalibrated else training.out_of_fold

        def out_of_fold() -> FloatArray:
            return blend([source(candidate) for candidate in candidates], cnn)

        if outcome.recalibrated or settings.calibration == "sigmoid":
            blend = replace(blend, calibration=fit_calibration(outcome, out_of_fold(), truth))
        if isinstance(outcome, Survival):
            risk = out_of_fold()[:, 0]
            self.baseline_ = BaselineHazard.fit(truth, risk)
            return blend, float(np.median(risk))
        if isinstance(settings.threshold, float):
            return blend, settings.threshold
        if not outcome.binary:
            return blend, 0.5
        risk = outcome.scores(out_of_fold())[:, 1]
        return blend, best_threshold(settings.threshold, truth == 1, risk)

    def _keep_used(self, training: TrainingSet, head: Head, inputs: FloatArray) -> None:
        """Forget the predictors that no member takes, so that prediction does not ask for them."""
        sources = training.whole.preprocessor.encoder.sources
        taken = np.concatenate([member.columns for member in head.members.values()])
        names = {sources[column] for column in taken[taken < len(sources)]}
        kept = np.ones(inputs.shape[1], dtype=bool)
        kept[: len(sources)] = [name in names for name in sources]
        position = kept.cumsum() - 1
        members = {k: replace(m, columns=position[m.columns]) for k, m in head.members.items()}
        self.preprocessor_ = training.whole.preprocessor.keep(names)
        used = inputs[:, kept]
        groups = self.settings.outcome.groups(training.truth)
        self.background_, self.quantiles_ = summarise(used, groups), quantiles(used)
        self.head_ = replace(head, members=members)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        settings = adapter(ModelSettings).dump_python(self.settings, mode="json")
        content = {"settings": settings, "threshold": self.threshold_}
        baseline = self.baseline_ and asdict(self.baseline_)
        write_json(folder / "classifier.json", content | {"baseline": baseline})
        np.savez(folder / "cohort.npz", background=self.background_, quantiles=self.quantiles_)
        for part in (self.preprocessor_, self.head_, self.cnn_):
            if part is not None:
                part.save(folder)

    @classmethod
    def load(
        cls, folder: Path, content: dict[str, Any], trusted: Sequence[type | str]
    ) -> "Estimator":
        """`content` is its classifier.json, in the present format."""
        self = cls(adapter(ModelSettings).validate_python(content["settings"]))
        self.threshold_, self.leaderboard_, self.cnn_ = content["threshold"], [], None
        self.baseline_ = content["baseline"] and BaselineHazard(**content["baseline"])
        with np.load(folder / "cohort.npz") as arrays:
            self.background_, self.quantiles_ = arrays["background"], arrays["quantiles"]
        self.preprocessor_ = Preprocessor.load(folder)
        self.head_ = Head.load(folder, self.settings, trusted)
        if self.uses_cnn and not self.settings.joint:
            from radnet.estimators.cnn import CrossFittedCnn

            self.cnn_ = CrossFittedCnn(self.settings)
            self.cnn_.load(folder)
        return self
