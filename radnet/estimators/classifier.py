"""The one estimator: preprocessing, the CNN, selection, the classifier and its threshold."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.background import percentile_places, quantiles, summarise
from radnet.estimators.learners import check_learners
from radnet.estimators.member import Blend, Candidate, Head
from radnet.estimators.preprocessing.groups import kept_crop_channels
from radnet.estimators.preprocessing.preprocessor import Preprocessor
from radnet.estimators.scoring import Platt, best_threshold
from radnet.estimators.search import SearchGrid, tune
from radnet.estimators.settings import ModelSettings
from radnet.estimators.training_set import InnerScores, TrainingSet
from radnet.execution.cache import make_key
from radnet.features.table import FeatureTable
from radnet.files import read_json, write_json

if TYPE_CHECKING:
    from radnet.estimators.cnn import CrossFittedCnn
    from radnet.networks.cnn import LesionCnn

# The name under which the CNN's columns are explained.
DEEP_FEATURE = "deep.cnn"


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator. Its classes are positions in `recipe.classes`."""

    preprocessor_: Preprocessor
    cnn_: "CrossFittedCnn | None"
    head_: Head
    # Of two classes, the second is predicted above this probability.
    threshold_: float
    background_: FloatArray
    quantiles_: FloatArray
    # What a search or model=best tried, best first. It is not saved with the model.
    leaderboard_: list[dict[str, Any]]

    def __init__(self, recipe: ModelSettings, device: str = "cpu") -> None:
        self.recipe, self.device = recipe, device

    @property
    def classes_(self) -> IntArray:
        return np.arange(len(self.recipe.classes))

    def fit(
        self, X: FeatureTable | pd.DataFrame, y: IntArray, shared: dict[str, Any] | None = None
    ) -> "Classifier":
        """Classifiers fitted on the same rows and outcome may share work through `shared`."""
        self._fit(FeatureTable.of(X), np.asarray(y, dtype=int), {} if shared is None else shared)
        return self

    def fit_out_of_fold(
        self, samples: FeatureTable, y: IntArray, shared: dict[str, Any]
    ) -> FloatArray:
        """Fit, and return each training row's probabilities from the inner folds."""
        training = self._fit(samples, y, shared)
        with threadpool_limits(1, "blas"):
            each = [training.out_of_fold(m.candidate) for m in self.head_.members.values()]
        return softmax(self.head_.blend(each), axis=1)

    def inputs(self, samples: FeatureTable) -> FloatArray:
        """What the head sees: the prepared table, then the CNN's columns."""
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
        recipe = self.recipe
        return bool(recipe.cnn and kept_crop_channels(recipe.groups, recipe.layout)[0])

    @property
    def cnns(self) -> list["LesionCnn"]:
        if self.cnn_ is not None:
            return self.cnn_.networks
        return self.head_.only.dnn.cnns if self.uses_cnn and self.head_.only else []

    @property
    def sources(self) -> list[str]:
        """For each of the head's inputs, the feature that it comes from."""
        table = self.preprocessor_.encoder.sources
        return table + [DEEP_FEATURE] * (self.background_.shape[1] - len(table))

    def places(self, samples: FeatureTable) -> pd.DataFrame:
        """Each numeric predictor's percentile among the training cases."""
        names = list(self.preprocessor_.encoder.numbers)
        inputs = self.preprocessor_.transform(samples)[:, : len(names)]
        places = percentile_places(inputs, self.quantiles_[:, : len(names)])
        return pd.DataFrame(places, samples.table.index, names).where(samples.table[names].notna())

    def predict_proba(self, X: FeatureTable | pd.DataFrame) -> FloatArray:
        check_is_fitted(self, "head_")
        return softmax(self.head_.logits(self.inputs(FeatureTable.of(X))), axis=1)

    def predict(self, X: FeatureTable | pd.DataFrame) -> IntArray:
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: FloatArray) -> IntArray:
        if probabilities.shape[1] == 2:
            return (probabilities[:, 1] > self.threshold_).astype(int)
        return probabilities.argmax(axis=1)

    def _fit(self, samples: FeatureTable, classes: IntArray, shared: dict[str, Any]) -> TrainingSet:
        recipe = self.recipe
        check_learners(recipe)
        if absent := [name for k, name in enumerate(recipe.classes) if k not in classes]:
            raise InputError(
                f"A fold has no training case of {', '.join(absent)}. Add patients of that "
                "class, or merge it with another."
            )
        scores: FloatArray = np.empty((len(samples), 0))
        self.cnn_, inner_scores = None, None
        if self.uses_cnn and not recipe.joint:
            self.cnn_, scores, inner_scores = self._cross_fit(samples, classes, shared)
        if not (self.uses_cnn and recipe.joint):
            samples = replace(samples, crops=None)
        # These matrices are too small for threads to pay.
        with threadpool_limits(1, "blas"):
            training = self._training_set(samples, classes, scores, inner_scores, shared)
            candidates = self._choose(training)
            members = {name: training.fit(candidate) for name, candidate in candidates.items()}
            blend, self.threshold_ = self._blend(training, list(candidates.values()))
        first, rows = next(iter(members.values())), np.arange(len(samples))
        inputs = training.with_embeddings(first, training.whole.inputs, rows)
        self._keep_used(training, Head(members, blend), inputs)
        return training

    def _training_set(
        self,
        samples: FeatureTable,
        classes: IntArray,
        scores: FloatArray,
        inner_scores: InnerScores | None,
        shared: dict[str, Any],
    ) -> TrainingSet:
        recipe, table = self.recipe, samples.table
        # Among these columns are a chain's, which differ from model to model.
        clinical = table[table.columns.intersection(recipe.layout.clinical)].to_numpy().tolist()
        steps = asdict(recipe) | dict.fromkeys(("model", "search", "calibration", "threshold"))
        key = make_key(steps, recipe.joint, table.index.tolist(), classes.tolist(), clinical)
        if key not in shared:
            shared[key] = TrainingSet(samples, classes, scores, inner_scores, recipe, self.device)
        return shared[key]

    def _cross_fit(
        self, samples: FeatureTable, classes: IntArray, shared: dict[str, Any]
    ) -> tuple["CrossFittedCnn", FloatArray, InnerScores]:
        from radnet.estimators.cnn import CrossFittedCnn, NestedScores

        assert samples.crops is not None
        recipe = self.recipe
        seen = kept_crop_channels(recipe.groups, recipe.layout)
        key = make_key(
            recipe.cnn, seen, recipe.seed, samples.table.index.tolist(), classes.tolist()
        )
        if key not in shared:
            cnn = CrossFittedCnn(recipe)
            patients = samples.patients.to_numpy()
            shared[key] = cnn, cnn.fit(samples.crops, classes, patients, self.device)
            shared[f"{key} nested"] = NestedScores(
                samples.crops, classes, patients, recipe, self.device
            )
        cnn, scores = shared[key]
        return cnn, scores, shared[f"{key} nested"]

    def _choose(self, training: TrainingSet) -> dict[str, Candidate]:
        """Each member's best settings or, for model=best, the one best of them all."""
        recipe, chosen, board = self.recipe, {}, []
        for name, model in recipe.model.members.items():
            if recipe.search.name == "none":
                select = tuple(step.with_params({}) for step in recipe.select)
                chosen[name] = Candidate(select, model.with_params({}))
                if recipe.model.method == "best":
                    board.append((name, chosen[name], training.score(chosen[name])))
            else:
                tried = tune(
                    SearchGrid(recipe.select, model), recipe.search, training.score, recipe.seed
                )
                chosen[name] = tried[0][0]
                board += [(name, *pair) for pair in tried]
        board.sort(key=lambda row: -row[2])
        self.leaderboard_ = [
            {"member": name, "inner_auc": score, "settings": candidate.describe()}
            for name, candidate, score in board
        ]
        return {board[0][0]: board[0][1]} if recipe.model.method == "best" else chosen

    def _blend(self, training: TrainingSet, candidates: list[Candidate]) -> tuple[Blend, float]:
        """Stacking, calibration and the threshold, all from out-of-fold predictions."""
        recipe, classes, blend = self.recipe, training.classes, Blend()

        def out_of_fold() -> list[FloatArray]:
            return [training.out_of_fold(candidate) for candidate in candidates]

        if recipe.model.method == "stacking":
            blend = Blend.stacking(out_of_fold(), classes)
        if recipe.calibration == "sigmoid":
            blend = replace(blend, calibration=Platt.fit(blend(out_of_fold()), classes))
        if isinstance(recipe.threshold, float):
            return blend, recipe.threshold
        if len(recipe.classes) > 2:
            return blend, 0.5
        risk = softmax(blend(out_of_fold()), axis=1)[:, 1]
        return blend, best_threshold(recipe.threshold, classes == 1, risk)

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
        self.background_, self.quantiles_ = summarise(used, training.classes), quantiles(used)
        self.head_ = replace(head, members=members)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        content = {"recipe": asdict(self.recipe), "threshold": self.threshold_}
        write_json(folder / "classifier.json", content)
        np.savez(folder / "cohort.npz", background=self.background_, quantiles=self.quantiles_)
        for part in (self.preprocessor_, self.head_, self.cnn_):
            if part is not None:
                part.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Classifier":
        content = read_json(folder / "classifier.json")
        self = cls(TypeAdapter(ModelSettings).validate_python(content["recipe"]))
        self.threshold_, self.leaderboard_, self.cnn_ = content["threshold"], [], None
        with np.load(folder / "cohort.npz") as arrays:
            self.background_, self.quantiles_ = arrays["background"], arrays["quantiles"]
        self.preprocessor_ = Preprocessor.load(folder)
        self.head_ = Head.load(folder, self.recipe)
        if self.uses_cnn and not self.recipe.joint:
            from radnet.estimators.cnn import CrossFittedCnn

            self.cnn_ = CrossFittedCnn(self.recipe)
            self.cnn_.load(folder)
        return self
