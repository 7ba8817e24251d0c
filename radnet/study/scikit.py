"""radnet's classifier and its features as scikit-learn estimators."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from radnet.arrays import FloatArray
from radnet.cohort.case import Source
from radnet.cohort.outcome import Classes
from radnet.cohort.reading import bookkeeping
from radnet.cohort.reading.headers import column_key, fold, names_patients
from radnet.cohort.table import RESERVED
from radnet.errors import CaseError, InputError
from radnet.estimators.estimator import Estimator
from radnet.estimators.preprocessing.groups import check_groups
from radnet.estimators.settings import InputLayout, Off
from radnet.execution.cache import Cache, make_key
from radnet.execution.console import quiet
from radnet.execution.runner import open_runner
from radnet.features import radiomics
from radnet.features.table import FeatureTable, parse_features
from radnet.pipeline.stages import fingerprint
from radnet.settings.commands import Link
from radnet.settings.keywords import from_keywords
from radnet.study.plans import model_settings
from radnet.text import first_names

# The settings of training that decide one classifier.
_SETTINGS = (
    *("model", "models", "select", "select_clinical", "harmonize", "balance", "search", "groups"),
    *("calibration", "threshold", "inner_folds", "inner_repeats", "budget", "device", "config_dir"),
)


class RadnetClassifier(ClassifierMixin, BaseEstimator):
    """All that radnet learns from a table of features, as one scikit-learn classifier.

    It imputes, scales, harmonises, selects, balances, tunes and calibrates within `fit`.

    Parameters
    ----------
    model : str or scikit-learn classifier, default="auto"
    select, harmonize, balance, search, calibration, threshold : optional
        As for `radnet.train`. None takes the default.
    clinical : sequence of str
        Columns that are neither harmonised nor selected. Only these may be text.
    settings : dict, optional
        Finer ones, such as `{"select.anova.k": 20, "inner_folds": 3}`.
    random_state : int, default=0

    Attributes
    ----------
    classes_ : array
        Sorted. Of two, `threshold` applies to the second.
    selected_features_ : list of str
        The columns that the fitted model uses.

    Notes
    -----
    In a DataFrame, `patient_id` keeps a patient's rows together in the inner folds, and `site` is
    for ComBat. Neither they nor other ids and bookkeeping columns are predictors. The outer folds
    are yours: where a patient has several rows, use `StratifiedGroupKFold`.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> table = pd.read_csv("features.csv")
    >>> model = radnet.RadnetClassifier(model="logistic", select="anova")
    >>> cross_val_score(model, table.filter(like="original_"), table["grade"], cv=3).shape
    (3,)
    """

    def __init__(
        self,
        model: Any = "auto",
        select: str | Sequence[str] | None = None,
        harmonize: str | None = None,
        balance: str | None = None,
        search: str | None = None,
        calibration: str | None = None,
        threshold: str | float | None = None,
        clinical: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.model, self.select, self.harmonize, self.balance = model, select, harmonize, balance
        self.search, self.calibration, self.threshold = search, calibration, threshold
        self.clinical, self.settings, self.random_state = clinical, settings, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Unusable input raises ValueError, which scikit-learn's tools expect."""
        if y is None:
            raise ValueError("RadnetClassifier requires y to be passed, but the target y is None.")
        samples, y = self._samples(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(samples.table, y)
        if pd.isna(y).any():
            raise ValueError("y has missing values (NaN). Leave those rows out.")
        check_classification_targets(y)
        self.classes_, truth = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class.")
        try:
            with quiet():
                self.classifier_ = self._classifier(samples).fit(samples, truth)
        except InputError as error:
            raise ValueError(str(error)) from error
        self.selected_features_ = list(dict.fromkeys(self.classifier_.sources))
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        self._warn_of_unseen(samples := self._samples(X, reset=False))
        return self.classifier_.predict_proba(samples)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[self.classifier_.decide(probabilities)]

    def _classifier(self, samples: FeatureTable) -> Estimator:
        given = {k: v for k, v in vars(self).items() if k in _SETTINGS and v is not None}
        for key, value in (self.settings or {}).items():
            if key.replace("__", ".").partition(".")[0] not in _SETTINGS or key in given:
                raise InputError(
                    f"settings has {key}. It takes those below {', '.join(_SETTINGS)}."
                )
            given[key] = value
        clinical = _names(self.clinical)
        settings = from_keywords(
            "train", given, data="table", data__clinical=clinical, seed=self.random_state
        )
        outcome = Classes("y", tuple(map(str, self.classes_)))
        model = model_settings(settings, outcome, InputLayout(tuple(clinical)), Link())
        check_groups(samples.columns, model.groups, model.layout, cnn=False)
        if not isinstance(model.harmonize, Off) and samples.sites.isna().all():
            raise InputError(f"harmonize={model.harmonize.name} needs a column called site.")
        if "threshold" in given and not outcome.binary:
            raise InputError("threshold is for two classes.")
        return Estimator(model, settings.device)

    def _samples(self, X: Any, reset: bool) -> FeatureTable:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            levels = [n for n in X.index.names if n and n not in X and names_patients(str(n))]
            frame = X.reset_index(levels).rename(columns=str).reset_index(drop=True)
        else:
            values = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
            names = getattr(self, "feature_names_in_", range(values.shape[1]))
            frame = pd.DataFrame(values, columns=list(map(str, names)))
        if reset:
            self.predictors_ = self._predictors(frame)
        columns = {
            name: frame[name].astype(float) if numeric else _as_text(frame[name])
            for name, numeric in self.predictors_.items()
        }
        table, rows = pd.DataFrame(columns, frame.index), frame.index.to_series()
        sites = next((frame[name] for name in frame if column_key(name) == "site"), rows * np.nan)
        patients = _patients(frame).fillna(rows.map("row {}".format))
        features = parse_features(table, _names(self.clinical))
        return FeatureTable(table, features, patients, _as_text(sites))

    def _warn_of_unseen(self, samples: FeatureTable) -> None:
        steps = self.classifier_.preprocessor_
        categories = samples.table[list(steps.encoder.categories)].drop_duplicates()
        unseen = {name for _, row in categories.iterrows() for name in steps.encoder.unseen(row)}
        messages = [f"{name} has a category that no training row had." for name in sorted(unseen)]
        if steps.combat and (
            count := sum(fold(str(one)) not in steps.combat.sites for one in samples.sites)
        ):
            messages.append(
                f"{count} rows are not harmonised: their site is new, or was too small."
            )
        for message in messages:
            warnings.warn(message, stacklevel=3)

    def _predictors(self, frame: pd.DataFrame) -> dict[str, bool]:
        """The columns to learn from, and whether each is numeric."""
        names = [n for n in frame if column_key(n) not in RESERVED and not names_patients(n)]
        clinical = _names(self.clinical)
        if absent := [name for name in clinical if name not in names]:
            raise ValueError(
                f"clinical names {absent[0]!r}, which is no predictor among X's columns."
            )
        left_out = [
            name
            for name in names
            if name not in clinical
            and (bookkeeping.by_name(name) or bookkeeping.by_name(name, whole=True))
        ]
        if left_out:
            warnings.warn(
                f"Ids and bookkeeping are no predictors: {first_names(left_out, 6)}.", stacklevel=4
            )
        numeric = {n: pd.api.types.is_numeric_dtype(frame[n]) for n in names if n not in left_out}
        if text := [name for name in numeric if not numeric[name] and name not in clinical]:
            raise ValueError(
                f"X has text in {first_names(text, 6)}. Drop those, or name them in clinical."
            )
        return numeric


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _as_text(column: pd.Series) -> pd.Series:
    """1 and 1.0 are one category, since a missing value turns a column of integers into floats."""
    texts = column.astype(object).map(str, na_action="ignore").astype(object)
    return texts.replace(r"^(-?\d+)\.0$", r"\1", regex=True).astype(object)


def _patients(frame: pd.DataFrame) -> pd.Series:
    """The column `patient_id` or else, of those named for a patient, the one with the fewest."""
    names = [name for name in frame if column_key(name) == "patient_id"]
    names = names or [name for name in frame if names_patients(name)]
    if not names:
        return pd.Series(None, frame.index, dtype=object)
    return _as_text(frame[frame[names].nunique().idxmin()])


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Radiomic features of the files in the columns `image` and `mask`. It learns nothing.

    Parameters
    ----------
    params : path or dict, optional
        A PyRadiomics parameter file, as for `radnet.extract_features`.
    label : int, default=1
        The mask's value to measure.
    keep : sequence of str
        Columns to pass on beside the features, such as `patient_id`, `site` or clinical ones.
    workers : int, default=1
    cache : path, "auto" or None
        Each pair of files is measured once, however many folds and candidates ask for it.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> table = pd.read_csv("nodules.csv").rename(columns={"ct": "image"})
    >>> pipeline = make_pipeline(
    ...     radnet.FeatureExtractor("Params.yaml", keep=["patient_id"]), radnet.RadnetClassifier()
    ... )
    >>> pipeline.fit(table, table["malignancy"]).classes_.tolist()
    ['benign', 'malignant']
    """

    def __init__(
        self,
        params: str | Path | Mapping[str, Any] | None = None,
        label: int = 1,
        keep: Sequence[str] = (),
        workers: int = 1,
        cache: str | Path | None = "auto",
    ) -> None:
        self.params, self.label, self.keep = params, label, keep
        self.workers, self.cache = workers, cache

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Reads the parameters, so that a later change to their file has no effect."""
        self.params_ = radiomics.load_params(self.params).to_dict()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """A row that cannot be measured raises CaseError, since a transformer may drop none."""
        check_is_fitted(self)
        if absent := [
            n for n in ("image", "mask", *_names(self.keep)) if n not in getattr(X, "columns", ())
        ]:
            raise ValueError(f"X must be a DataFrame with the column {absent[0]!r}.")
        jobs = {
            str(row): (
                Path(str(image)).expanduser(),
                Path(str(mask)).expanduser(),
                self.params_,
                int(self.label),
            )
            for row, (image, mask) in enumerate(zip(X["image"], X["mask"], strict=True))
        }
        with quiet(), open_runner(str(self.cache or "none"), self.workers, "cpu") as runner:
            found = runner.each("Measuring features", _measure, jobs)
        for row, reason in runner.failed.items():
            raise CaseError(f"row {X.index[int(row)]} ({jobs[row][0]}): {reason}")
        if notes := [f"row {X.index[int(k)]}: {note}" for k in found for note in found[k][1]]:
            warnings.warn(first_names(notes, 3), stacklevel=2)
        rows = [values for values, _ in found.values()]
        table = pd.DataFrame(
            rows, X.index, self.get_feature_names_out()[len(_names(self.keep)) :], float
        )
        return pd.concat([X[_names(self.keep)], table], axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = radiomics.feature_names(radiomics.load_params(self.params_))
        return np.array([*_names(self.keep), *names], dtype=object)


def _measure(
    job: tuple[Path, Path, dict[str, Any], int], cache: Cache
) -> tuple[dict[str, float], list[str]]:
    """The features, and the warnings about any that are undefined."""
    image, mask, params, label = job

    def compute() -> tuple[dict[str, float], list[str]]:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as raised:
            values = radiomics.extract_features(image, mask, params, label)
        return values, [str(one.message) for one in raised if one.category is UserWarning]

    files = fingerprint("image", Source(image)), fingerprint("mask", Source(mask))
    return cache.value("radiomics", make_key(radiomics.VERSION, files, params, label), compute)
