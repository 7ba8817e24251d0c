"""Made-up cases with the scores that a model gave them when it was saved.

A library that reads the model's files differently shows up here, and not in a patient's result.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.errors import InputError
from radnet.estimators.estimator import Estimator
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.features.table import FeatureTable

_CASES = 6
_TOLERANCE = 1e-4


def write(path: Path, classifier: Estimator) -> None:
    medians, spreads = np.reshape(list(_encoder(classifier).numbers.values()), (-1, 2)).T
    numbers = medians + spreads * np.random.default_rng(0).standard_normal((_CASES, len(medians)))
    np.savez(path, numbers=numbers, expected=_predict(classifier, numbers))


def verify(path: Path, classifier: Estimator) -> None:
    with np.load(path) as stored:
        expected = stored["expected"]
        # A predicted number may be of any size.
        size = max(1, np.abs(expected).max())
        error = np.abs(_predict(classifier, stored["numbers"]) - expected).max() / size
    if not error <= _TOLERANCE:
        raise InputError(
            f"The model in {path.parent} no longer gives the predictions that it gave when it "
            f"was saved (off by {error:.2g}). Install the library versions in its manifest.json."
        )


def _encoder(classifier: Estimator) -> Encoder:
    parts = classifier.preprocessor_.encoder, classifier.preprocessor_.covariates
    return Encoder(parts[0].numbers | parts[1].numbers, parts[0].categories | parts[1].categories)


def _predict(classifier: Estimator, numbers: FloatArray) -> FloatArray:
    encoder, settings, combat = (
        _encoder(classifier),
        classifier.settings,
        classifier.preprocessor_.combat,
    )
    table = pd.DataFrame(numbers, columns=list(encoder.numbers))
    categories = {name: np.resize(list(seen), _CASES) for name, seen in encoder.categories.items()}
    table = table.join(pd.DataFrame(categories, table.index, dtype=object))
    sites = pd.Series(np.resize(combat.sites if combat else [""], _CASES))
    crops = None
    if settings.cnn:
        channels = len(settings.layout.channels) + len(settings.layout.regions)
        channels += bool(settings.cnn.margin_mm)
        shape = (_CASES, channels, *[settings.cnn.crop_voxels] * 3)
        crops = np.sin(np.arange(np.prod(shape)) / 7).reshape(shape) ** 2
    return classifier.predict_proba(FeatureTable(table, {}, table.index.to_series(), sites, crops))
