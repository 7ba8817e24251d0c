"""Balancing the classes, only among the rows that a classifier is fitted on."""

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.settings import Balance

_NEIGHBOURS = 5


def class_weights(classes: IntArray) -> FloatArray:
    """The weight of each class that gives all classes the same total."""
    counts = np.bincount(classes)
    return len(classes) / (len(counts) * counts)


def resample(
    balance: Balance, inputs: FloatArray, classes: IntArray, seed: int
) -> tuple[FloatArray, IntArray]:
    """Over- or undersample the rows. The sampler is not kept, as it holds patients' rows."""
    if balance.name in ("none", "weights"):
        return inputs, classes
    from imblearn import over_sampling, under_sampling

    neighbours = min(_NEIGHBOURS, int(np.bincount(classes).min()) - 1)
    if balance.name == "undersample":
        sampler = under_sampling.RandomUnderSampler(random_state=seed)
    elif balance.name == "oversample" or neighbours < 1:
        sampler = over_sampling.RandomOverSampler(random_state=seed)
    elif balance.name == "smote":
        sampler = over_sampling.SMOTE(k_neighbors=neighbours, random_state=seed)
    else:
        kind = (
            over_sampling.SVMSMOTE if balance.name == "svm_smote" else over_sampling.BorderlineSMOTE
        )
        around = min(2 * _NEIGHBOURS, len(classes) - 1)
        sampler = kind(k_neighbors=neighbours, m_neighbors=around, random_state=seed)
    try:
        return sampler.fit_resample(inputs, classes)
    except ValueError as error:
        raise InputError(f"balance={balance.name} failed: {error} Try balance=smote.") from error
