"""Who is trained on and who is held out. A patient is never on both sides."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from annotated_types import Ge, Interval
from numpy.typing import ArrayLike

from radnet.arrays import IntArray
from radnet.cohort.classes import class_counts
from radnet.cohort.outcome import Outcome
from radnet.cohort.table import Cohort
from radnet.errors import InputError

TRAIN = "train"
Share = Annotated[float, Interval(gt=0, lt=1)]


@dataclass(frozen=True)
class Validation:
    name: Literal["holdout", "cv", "repeated", "sites", "none"]
    folds: Annotated[int, Ge(2)] | None = None
    test_share: Share | None = None
    validation_share: Share | None = None
    repeats: Annotated[int, Ge(1)] = 1


@dataclass(frozen=True)
class Fold:
    """One fit on some training cases, and the other training cases that it predicts."""

    fitted_on: pd.Index
    predicted: pd.Index
    repeat: int = 0


@dataclass(frozen=True)
class Split:
    """Each case's part ("train", "test" or another cohort), and the folds within "train"."""

    parts: pd.Series
    folds: tuple[Fold, ...]

    @property
    def training(self) -> pd.Index:
        return self.parts.index[self.parts == TRAIN]

    @property
    def held_out(self) -> pd.Index:
        return self.parts.index[self.parts != TRAIN]

    def subset(self, ids: pd.Index) -> "Split":
        folds = [
            Fold(
                one.fitted_on[one.fitted_on.isin(ids)],
                one.predicted[one.predicted.isin(ids)],
                one.repeat,
            )
            for one in self.folds
        ]
        return Split(self.parts[ids], tuple(one for one in folds if len(one.predicted)))


def make_split(
    cohort: Cohort,
    truth: pd.DataFrame,
    outcomes: Collection[Outcome],
    validation: Validation,
    seed: int,
) -> Split:
    """Split by patient, keeping the outcomes' shares, unless a `split` column decides."""

    def strata(ids: pd.Index) -> pd.Series:
        each = [outcome.strata(truth.loc[ids]) for outcome in outcomes]
        return pd.concat(each, axis=1).agg("|".join, axis=1)

    parts = pd.Series(TRAIN, cohort.ids, dtype=object)
    if validation.name != "none" and cohort.splits is not None:
        parts = _checked_parts(cohort.splits, cohort.patients)
    elif validation.name == "holdout" and validation.test_share:
        place = _place_in_class(cohort.patients, strata(cohort.ids), seed)
        parts[place < validation.test_share + (validation.validation_share or 0)] = "validation"
        parts[place < validation.test_share] = "test"
    training = cohort.subset(parts.index[parts == TRAIN])
    for outcome in outcomes:
        outcome.require_patients(truth, training.patients, validation.folds or 2)
    return Split(parts, tuple(_folds(training, strata(training.ids), validation, seed)))


def _folds(cohort: Cohort, strata: pd.Series, validation: Validation, seed: int) -> Iterator[Fold]:
    ids = cohort.ids
    if validation.name == "repeated":
        for repeat in range(validation.repeats):
            held = (
                _place_in_class(cohort.patients, strata, [seed, repeat], jitter=True)
                < validation.test_share
            )
            yield Fold(ids[~held], ids[held], repeat)
    elif validation.name == "sites" or validation.folds:
        if validation.name == "sites":
            folds = _checked_sites(cohort).to_numpy()
        else:
            folds = patient_folds(cohort.patients, strata, validation.folds or 2, seed)
        for fold in np.unique(folds):
            yield Fold(ids[folds != fold], ids[folds == fold])


def patient_folds(patients: ArrayLike, classes: ArrayLike, count: int, seed: int) -> IntArray:
    """A fold for each case. Each class's patients are assigned in turn, so every fold has some."""
    ordered = _shuffled_patients(patients, classes, seed)
    fold_of = pd.Series(np.arange(len(ordered)) % count, ordered.index)
    return fold_of[np.asarray(patients)].to_numpy()


def _shuffled_patients(patients: ArrayLike, classes: ArrayLike, seed: int | list[int]) -> pd.Series:
    """Each patient's stratum, in an order that is random within strata and blind to row order.

    A patient with cases of several classes counts for the rarest of them.
    """
    cases = pd.DataFrame({"patient": np.asarray(patients), "stratum": np.asarray(classes)})
    cases["size"] = cases.groupby("stratum")["patient"].transform("nunique")
    strata = cases.sort_values(["size", "stratum"]).groupby("patient")["stratum"].first()
    order = np.random.default_rng(seed).permutation(len(strata))
    return strata.iloc[order].sort_values(kind="stable")


def _place_in_class(
    patients: pd.Series, outcome: pd.Series, seed: int | list[int], jitter: bool = False
) -> pd.Series:
    """For each case, its patient's place from 0 to 1 in a random order of the class.

    Without `jitter` a patient who is alone in a class is at 0.5, and so is never held out.
    """
    strata = _shuffled_patients(patients, outcome, seed)
    groups = strata.groupby(strata)
    offsets = np.random.default_rng(seed).random(groups.ngroups)[groups.ngroup()] if jitter else 0.5
    return patients.map((groups.cumcount() + offsets) / groups.transform("size"))


def _checked_parts(parts: pd.Series, patients: pd.Series) -> pd.Series:
    if parts.isna().any():
        raise InputError(
            f"case {parts.isna().idxmax()} has no split. Write train, test or an external "
            "cohort's name in every row, or delete the column."
        )
    if not (parts == TRAIN).any() or (parts.map(str.casefold) == "cv").any():
        raise InputError(
            f"The split column has {class_counts(parts)}. It needs rows called train, and none "
            "called cv, which is the name of the cross-validated results."
        )
    both = (parts == TRAIN).groupby(patients).transform("nunique") > 1
    if both.any():
        cases = parts[patients == patients[both.idxmax()]]
        listed = ", ".join(f"{case_id} ({part})" for case_id, part in cases.items())
        raise InputError(
            f"One patient is both trained on and held out: cases {listed}. Put all of a "
            "patient's cases on one side or, if these are different patients, give data.patient."
        )
    return parts


def _checked_sites(cohort: Cohort) -> pd.Series:
    sites = cohort.sites
    if sites.isna().any() or sites.nunique() < 2:
        raise InputError(
            "validation=sites needs a site for every training case, and at least two sites. "
            f"There are {class_counts(sites)}, and {sites.isna().sum()} cases without."
        )
    if (several := sites.groupby(cohort.patients).transform("nunique") > 1).any():
        raise InputError(
            f"The patient of case {several.idxmax()} has cases at several sites, and would be on "
            "both sides with validation=sites. Give all of a patient's cases one site."
        )
    return sites
