"""Gradient boosting. Each library's model is stored in that library's own format."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.learners.base import EVERY_TASK, SklearnLearner
from radnet.estimators.rows import Rows


class GradientBoosting(SklearnLearner):
    name, estimator = "gradient_boosting", "sklearn.ensemble:GradientBoostingClassifier"
    scores = "decision_function"

    @property
    def tree_shap(self) -> bool:
        """shap refuses it with more than two classes."""
        return self.settings.outcome.binary


class Xgboost(SklearnLearner):
    name, estimator = "xgboost", "xgboost:XGBClassifier"
    tasks, regressor, tree_shap = EVERY_TASK, "xgboost:XGBRegressor", True

    @property
    def _is_cox(self) -> bool:
        return self.settings.outcome.task == "survival"

    def check(self) -> None:
        super().check()
        if self._is_cox and "objective" in self.params:
            raise InputError("For survival, model.objective is survival:cox and cannot change.")

    def _targets(self, rows: Rows) -> np.ndarray:
        if not self._is_cox:
            return super()._targets(rows)
        # XGBoost marks censoring by the sign, which a time of 0 lacks. Only the order counts.
        order = 1 + np.unique(rows.truth[:, 0], return_inverse=True)[1]
        return np.where(rows.truth[:, 1] > 0, order, -order)

    def _build(self, seed: int, rows: int) -> Any:
        # Cohorts are too small for threads to pay, and one thread gives one result.
        own = {"random_state": seed, "n_jobs": 1}
        return self._class()(
            **own | ({"objective": "survival:cox"} if self._is_cox else {}) | self.params
        )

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
