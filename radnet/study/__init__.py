"""The functions of the Python API. Their keywords are the commands' settings."""

from pathlib import Path
from typing import Any

import pandas as pd

from radnet.model.results import Results
from radnet.settings.keywords import from_keywords

type CohortLike = str | Path | pd.DataFrame


def train(cohort: CohortLike | None = None, **settings: Any) -> Results:
    """Train, validate and explain a model.

    Parameters
    ----------
    cohort : path or DataFrame, optional
        The cohort table. Paths in a DataFrame are relative to the working directory. With no
        cohort, the synthetic demo is used.
    **settings
        Those of `radnet train`. `data` is "table" unless it or an `experiment` is given. A dot in
        a name is two underscores or a nested dict: `data__clinical=["age"]`, or
        `model={"name": "xgboost", "max_depth": 2}`. `model` may be a scikit-learn estimator.
        With `event`, `target` is a time to that event. `task="regression"` makes it a number.

    Returns
    -------
    Results
        Nothing but the cache is written, unless `out` is given.

    Raises
    ------
    InputError
        If the table or a setting cannot be used. A case that fails is a row of `results.cases`.

    Examples
    --------
    >>> results = radnet.train("features.csv", target="grade", model="xgboost", validation="cv")
    >>> results.predictions.columns[:3].tolist()
    ['case_id', 'predicted_grade', 'prob_grade_LGG']
    """
    from radnet.study import training

    if cohort is None:
        cohort = settings.pop("data__table", None)
    chosen = settings.get("data", settings.get("data__name"))
    named = chosen.get("name") if isinstance(chosen, dict) else chosen
    preset = (
        "table" if cohort is not None and not named and not settings.get("experiment") else None
    )
    typed = from_keywords("train", settings, data=preset, data__table=cohort)
    return training.train(typed).returned()


def extract(cohort: CohortLike, **settings: Any) -> pd.DataFrame:
    """Segment and measure a cohort, with no outcome and no classifier.

    Parameters
    ----------
    cohort : path or DataFrame
        A table, one patient's folder, or a folder of those.
    **settings
        Those of `radnet extract`. Give `data`, or `checkpoint` to measure as a saved model does.

    Returns
    -------
    DataFrame
        The rows of features.csv. A case that fails has none, and a warning says so.

    Examples
    --------
    >>> features = radnet.extract("nodules.csv", data="lung_nodule", segmenter="manual")
    >>> features.columns[[0, -1]].tolist()
    ['case_id', 'ct.nodule.ith_score']
    """
    from radnet.study import extraction

    return extraction.extract(from_keywords("extract", settings, input=cohort)).returned().features


def segment(cohort: CohortLike, **settings: Any) -> pd.DataFrame:
    """Segment a cohort.

    Parameters
    ----------
    cohort : path or DataFrame
        A table, one patient's folder, or a folder of those.
    **settings
        Those of `radnet segment`. Give `data` or `checkpoint`, and `out` to have the masks
        written to `<out>/masks/`.

    Returns
    -------
    DataFrame
        The rows of cases.csv: each case's status and, against the table's mask, its scores.

    Examples
    --------
    >>> cases = radnet.segment("nodules.csv", data="lung_nodule", out="segmented")
    >>> bool(cases["dice_nodule"].median() > 0.7)
    True
    """
    from radnet.study import extraction

    return extraction.segment(from_keywords("segment", settings, input=cohort)).returned().cases
