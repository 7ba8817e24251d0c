"""The boosting libraries, each stored in its own format."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.estimators.learners.base import SklearnLearner


class XgboostLearner(SklearnLearner):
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

    def _read(self, folder: Path) -> Any:
        stored = bytearray((folder / "xgboost.json").read_bytes())
        return self._library().Booster({"nthread": 1}, model_file=stored)


class LightgbmLearner(SklearnLearner):
    def _params(self, seed: int, classes: IntArray) -> dict[str, Any]:
        return super()._params(seed, classes) | {"verbose": -1}

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        return estimator.fit(inputs, classes, **weights).booster_

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return self.model.predict(inputs, raw_score=True, num_threads=1)

    def used(self, columns: int) -> BoolArray:
        return self.model.feature_importance() > 0

    def _write(self, folder: Path) -> None:
        (folder / "lightgbm.txt").write_bytes(self.model.model_to_string().encode())

    def _read(self, folder: Path) -> Any:
        return self._library().Booster(model_str=(folder / "lightgbm.txt").read_bytes().decode())


class CatboostLearner(SklearnLearner):
    def _params(self, seed: int, classes: IntArray) -> dict[str, Any]:
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        return {"random_seed": seed, **quiet, **self.step.params}

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return self.model.predict(inputs, prediction_type="RawFormulaVal", thread_count=1)

    def _write(self, folder: Path) -> None:
        self.model.save_model(str(folder / "catboost.cbm"))

    def _read(self, folder: Path) -> Any:
        stored = (folder / "catboost.cbm").read_bytes()
        return self._library().CatBoostClassifier().load_model(blob=stored)
