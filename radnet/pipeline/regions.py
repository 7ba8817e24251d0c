"""What rings and habitats take from the training cohort. It is given no outcome."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from radnet.cohort.protocol import Protocol
from radnet.cohort.split import patient_folds
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.execution.runner import Runner
from radnet.features.extractors import FeatureSettings
from radnet.features.habitats.clusters import Habitats, TrainingCase
from radnet.features.rings import Margins, RingSettings, common_margins
from radnet.pipeline.measurement import OpenCase
from radnet.pipeline.stages import MaskedScan
from radnet.text import listed

_FOLDS = 10
_SUPERVOXELS_PER_CASE = 200
# Below this Dice, other seeds or other patients give other habitats.
_STABLE = 0.7


def fit_regions(
    runner: Runner,
    masks: Mapping[str, MaskedScan],
    features: FeatureSettings,
    protocol: Protocol,
    patients: pd.Series,
    kept_apart: pd.Series | None = None,
    for_model: bool = True,
) -> tuple[FeatureSettings, list[StudyWarning]]:
    """The settings with the rings' margins and the habitats' centres, if they lack them.

    `patients` has the cases to learn from. With `kept_apart`, which is their patients or their
    sites, each of them gets centres that were fitted without its own. Only `for_model` are rings
    cut alike.
    """
    masks = {k: masks[k] for k in patients.index if k in masks}
    warnings: list[str] = []
    if (rings := features.ring_settings) and rings.margins is None:
        margins, warnings = _ring_margins(runner, masks, rings, protocol, for_model)
        features = replace(features, ring_margins=margins if for_model else None)
    if features.habitats and features.fitted_habitats is None:
        cases = _training_cases(runner, masks, protocol, patients, kept_apart)
        fitted = Habitats.fit(protocol.reference_first, cases, features.habitats)
        features = replace(features, fitted_habitats=fitted)
        if fitted.lowest_dice < _STABLE:
            warnings.append(
                "The habitats are not stable: with another seed, or fewer patients, one "
                f"has a Dice of only {fitted.lowest_dice:.2f}. Try fewer habitats."
            )
    return features, warnings_of("masks", warnings)


def region_tables(features: FeatureSettings | None) -> dict[str, pd.DataFrame]:
    fitted = features and features.fitted_habitats
    return {"habitats": fitted.table()} if fitted else {}


def _ring_margins(
    runner: Runner,
    masks: Mapping[str, MaskedScan],
    rings: RingSettings,
    protocol: Protocol,
    for_model: bool,
) -> tuple[Margins, list[str]]:
    rooms = runner.each(
        "Fitting rings", lambda one, cache: OpenCase(one, protocol, cache).room(rings), masks
    )
    margins = common_margins(list(rooms.values()), rings)
    if not (cut := sum(room.cut for room in rooms.values())):
        return margins, []
    finding = f"The image's edge cuts a ring in {cut} of {len(rooms)} cases"
    setting = f"features.ring_margins=[{','.join(f'{one:g}' for one in margins)}]"
    if not for_model:
        return margins, [
            f"{finding}, so their features tell the size of the image. Before you fit a model to "
            f"them, extract again with {setting}."
        ]
    if not (limits := replace(rings, margins=margins).limits):
        return margins, [f"{finding} used for training. A cut ring's features are missing."]
    return margins, [
        f"{finding} used for training. So that the size of a crop cannot be learned, every ring, "
        f"also in new patients, ends {listed(limits)} beyond the lesion's bounding box ({setting})."
    ]


def _training_cases(
    runner: Runner,
    masks: Mapping[str, MaskedScan],
    protocol: Protocol,
    patients: pd.Series,
    kept_apart: pd.Series | None,
) -> list[TrainingCase]:
    whole = {k: m for k, m in masks.items() if not protocol.shortfall(m.prepared.fingerprints)}
    samples = runner.each(
        "Finding supervoxels",
        lambda one, cache: OpenCase(one, protocol, cache).supervoxels.sample(_SUPERVOXELS_PER_CASE),
        whole,
    )
    if not samples:
        raise InputError(
            "features.habitats has nothing to cluster: no training case has a mask and every "
            "channel. `radnet check` lists their problems."
        )
    ids, folds = list(samples), {}
    if kept_apart is not None and kept_apart[ids].nunique() > 1:
        numbers = patient_folds(kept_apart[ids], np.zeros(len(ids)), _FOLDS, seed=0)
        folds = dict(zip(ids, numbers.tolist(), strict=True))
    return [
        TrainingCase(
            masks[k].prepared.fingerprints[protocol.reference], patients[k], folds.get(k), sample
        )
        for k, sample in samples.items()
    ]
