"""Classifiers whose fitted state is a few arrays, which any version of any library can read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from radnet.arrays import FloatArray, IntArray
from radnet.estimators.learners.base import SklearnLearner
from radnet.estimators.linear.choice import PenaltyPath
from radnet.estimators.rows import Rows

_ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "relu": lambda values: values.clip(min=0),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": np.asarray,
}
_WIDE = 100
_PATH_STEPS = 15
# Beyond these, the kernel matrix takes over a gigabyte.
_MOST_KERNEL_ROWS = 11_000


class _ArrayLearner(SklearnLearner):
    """`model` is a dictionary of arrays."""

    def _write(self, folder: Path) -> None:
        np.savez(folder / "model.npz", **self.model)

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        with np.load(folder / "model.npz") as arrays:
            return dict(arrays)


class LinearLearner(_ArrayLearner):
    is_linear = True

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        estimator.fit(inputs, classes, **weights)
        return {"weights": estimator.coef_.T, "bias": estimator.intercept_}

    def _scores(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.model["weights"].astype(inputs.dtype) + self.model["bias"]


class Logistic(LinearLearner):
    name, estimator = "logistic", "sklearn.linear_model:LogisticRegression"

    def lasso_paths(self, rows: Rows) -> dict[str, PenaltyPath]:
        """The penalty is 1 / C. Weaker ones than its own are left out, since they fit slowly."""
        own, share = self.params, self.params.get("l1_ratio")
        if not (isinstance(share, int | float) and share and isinstance(own["C"], int | float)):
            return {}
        members = rows.truth[:, None] == np.arange(rows.outcome.outputs)
        largest = np.abs((members - members.mean(axis=0)).T @ rows.inputs).max() / share
        if not 0 < 1 / own["C"] < largest:
            return {}
        penalties, fits = np.geomspace(largest, 1 / own["C"], _PATH_STEPS), []
        for penalty in penalties:
            self.params = own | {"C": 1 / penalty}
            self.fit(rows)
            fits.append(self.model["weights"].T)
        names = rows.outcome.labels[-len(fits[0]) :]
        return {
            name: PenaltyPath(penalties, weights, np.nan * penalties, _PATH_STEPS - 1)
            for name, weights in zip(names, np.stack(fits, axis=1), strict=True)
        }


class Lda(LinearLearner):
    name, estimator = "lda", "sklearn.discriminant_analysis:LinearDiscriminantAnalysis"
    needs_sigmoid, takes_weights = True, False


class Perceptron(LinearLearner):
    name, estimator = "perceptron", "sklearn.linear_model:Perceptron"
    needs_sigmoid = True


class SvmLearner(_ArrayLearner):
    """One-vs-rest SVMs, scored by matrix products, which is far faster than libsvm."""

    name, estimator = "svm", "sklearn.svm:SVC"
    needs_sigmoid, keeps_rows = True, True

    @property
    def is_linear(self) -> bool:
        return self.params.get("kernel") == "linear"

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        values = np.unique(classes)
        values = values[1:] if len(values) == 2 else values
        duals, bias = np.zeros((len(inputs), len(values))), np.zeros(len(values))
        kernel = {
            name: np.array(getattr(estimator, name)) for name in ("kernel", "degree", "coef0")
        }
        named = {"scale": 1 / (inputs.shape[1] * inputs.var() or 1), "auto": 1 / inputs.shape[1]}
        kernel["gamma"] = np.array(named.get(estimator.gamma, estimator.gamma))
        # On a wide table libsvm spends its time on the kernel, which BLAS computes far faster.
        rows = inputs
        if inputs.shape[1] >= _WIDE and len(inputs) <= _MOST_KERNEL_ROWS:
            estimator.kernel, rows = "precomputed", _kernel(inputs, None, kernel)
        for column, value in enumerate(values):
            estimator.fit(rows, classes == value, **weights)
            duals[estimator.support_, column] = estimator.dual_coef_[0]
            bias[column] = estimator.intercept_[0]
        used = duals.any(axis=1)
        return kernel | {"vectors": inputs[used], "weights": duals[used], "bias": bias}

    def _scores(self, inputs: FloatArray) -> FloatArray:
        model = self.model
        kernel = _kernel(inputs, model["vectors"].astype(inputs.dtype, copy=False), model)
        return kernel @ model["weights"] + model["bias"]


def _kernel(rows: FloatArray, others: FloatArray | None, settings: dict[str, Any]) -> FloatArray:
    from sklearn.metrics.pairwise import pairwise_kernels

    shape = {name: settings[name].item() for name in ("gamma", "degree", "coef0")}
    return pairwise_kernels(rows, others, str(settings["kernel"]), filter_params=True, **shape)


class MlpLearner(_ArrayLearner):
    name, estimator = "mlp", "sklearn.neural_network:MLPClassifier"

    def as_module(self) -> Any:
        import torch
        from torch import nn

        kinds = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}
        layers: list[nn.Module] = []
        for weights, bias in self.layers:
            linear = nn.Linear(*weights.shape)
            linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
            layers += [linear, kinds[str(self.model["activation"])]()]
        return nn.Sequential(*layers[:-1])

    @property
    def layers(self) -> list[tuple[FloatArray, FloatArray]]:
        count = len(self.model) // 2
        return [(self.model[f"weights{n}"], self.model[f"bias{n}"]) for n in range(count)]

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        estimator.fit(inputs, classes, **weights)
        arrays = {f"weights{n}": values for n, values in enumerate(estimator.coefs_)}
        arrays |= {f"bias{n}": values for n, values in enumerate(estimator.intercepts_)}
        return arrays | {"activation": np.array(estimator.activation)}

    def _scores(self, inputs: FloatArray) -> FloatArray:
        *hidden, (weights, bias) = self.layers
        for inner, inner_bias in hidden:
            inputs = _ACTIVATIONS[str(self.model["activation"])](inputs @ inner + inner_bias)
        return inputs @ weights + bias
