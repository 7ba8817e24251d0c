"""Gradient boosting. Each library's model is stored in that library's own format."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.estimators.learners.base import SklearnLearner


class GradientBoosting(SklearnLearner):
    name, estimator = "gradient_boosting", "sklearn.ensemble:GradientBoostingClassifier"
    scores = "decision_function"

    @property
    def tree_shap(self) -> bool:
        """shap refuses it with more than two classes."""
        return self.settings.outcome.binary


class Xgboost(SklearnLearner):
    name, estimator = "xgboost", "xgboost:XGBClassifier"
    tree_shap = True

    def _build(self, seed: int, rows: int) -> Any:
        # Cohorts are too small for threads to pay, and one thread gives one result.
        return self._class()(**{"random_state": seed, "n_jobs": 1} | self.params)

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        return estimator.fit(inputs, classes, **weights).get_booster()

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return self.model.inplace_predict(inputs, predict_type="margin")

    def used(self, columns: int) -> BoolArray:
        return np.isin(np.arange(columns), self._split_on)

    @cached_property
    def _split_on(self) -> list[int]:
        return [int(name[1:]) for name in self.model.get_score()]

    def _write(self, folder: Path) -> None:
        (folder / "xgboost.json").write_bytes(self.model.save_raw("json"))

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray((folder / "xgboost.json").read_bytes()))


class Lightgbm(SklearnLearner):
    name, estimator, extra = "lightgbm", "lightgbm:LGBMClassifier", "boosters"

    @property
    def tree_shap(self) -> bool:
        """shap gives wrong values with more than two classes."""
        return self.settings.outcome.binary

    def _build(self, seed: int, rows: int) -> Any:
        return self._class()(**{"random_state": seed, "n_jobs": 1, "verbose": -1} | self.params)

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        return estimator.fit(inputs, classes, **weights).booster_

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return self.model.predict(inputs, raw_score=True, num_threads=1)

    def used(self, columns: int) -> BoolArray:
        return self.model.feature_importance() > 0

    def _write(self, folder: Path) -> None:
        (folder / "lightgbm.txt").write_bytes(self.model.model_to_string().encode())

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        self.check()
        from lightgbm import Booster

        return Booster(model_str=(folder / "lightgbm.txt").read_bytes().decode())


class Catboost(SklearnLearner):
    """Its SHAP values are sampled: shap cannot read it, and CatBoost's own are inexact."""

    name, estimator, extra = "catboost", "catboost:CatBoostClassifier", "boosters"

    def _build(self, seed: int, rows: int) -> Any:
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        return self._class()(**{"random_seed": seed, **quiet, **self.params})

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return self.model.predict(inputs, prediction_type="RawFormulaVal", thread_count=1)

    def _write(self, folder: Path) -> None:
        self.model.save_model(str(folder / "catboost.cbm"))

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        return self._class()().load_model(blob=(folder / "catboost.cbm").read_bytes())
