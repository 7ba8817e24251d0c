"""From the `segmenter` settings to a segmenter: opened, or trained fold by fold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from radnet.cohort.protocol import Protocol
from radnet.cohort.split import patient_folds
from radnet.errors import InputError
from radnet.execution.cache import Cache, make_key
from radnet.model.storage import is_model, open_segmenter
from radnet.pipeline.stages import MaskedScan
from radnet.segmentation import Example, Segmenter, nnunet
from radnet.segmentation.ensemble import Ensemble
from radnet.segmentation.lungs import LungsSegmenter
from radnet.segmentation.monai_bundle import MonaiBundleSegmenter, is_bundle
from radnet.segmentation.nnunet import NnunetSegmenter
from radnet.segmentation.settings import (
    LungsSettings,
    ManualMasks,
    MonaiSettings,
    NnunetSettings,
    SegmenterSettings,
    ShippedSettings,
    Trainable,
    Training,
)
from radnet.segmentation.unet import segmenter as monai
from radnet.segmentation.unet.segmenter import MonaiSegmenter, Recipe
from radnet.segmentation.unet.shipped import shipped_segmenter
from radnet.settings.unused import is_typed, refuse_typed

MaskSource = ManualMasks | Trainable | Segmenter
_OWN_UNET_ONLY = ("segmenter.threshold", "segmenter.smallest_inner")
_NOT_OWN_UNET = "it is for radnet's own U-Net, and this segmenter is another tool's"


def segmenter_source(
    settings: SegmenterSettings, protocol: Protocol, typed: Mapping[str, str]
) -> MaskSource:
    """The segmenter, or else the settings where there is none or it has yet to be trained."""
    if isinstance(settings, ShippedSettings):
        return shipped_segmenter(settings.name, protocol)
    if isinstance(settings, LungsSettings):
        return LungsSegmenter(protocol)
    if isinstance(settings, ManualMasks) or settings.path is None:
        return settings
    path = Path(settings.path).expanduser()
    if is_model(path):
        keys = (f"segmenter.{key}" for key in ("channels", "outputs", "orientation"))
        refuse_typed(typed, keys, "a radnet model knows its channels and tissues")
        return adjusted(open_segmenter(path, protocol), settings, typed)
    if isinstance(settings, MonaiSettings) and is_bundle(settings.path):
        refuse_typed(typed, _OWN_UNET_ONLY, _NOT_OWN_UNET)
        return MonaiBundleSegmenter.open(
            settings.path,
            protocol,
            channels=settings.channels,
            outputs=settings.outputs,
            orientation=settings.orientation,
            smallest_share=settings.smallest_share,
            review_above=settings.review_above,
        )
    if not path.is_dir():
        raise InputError(
            f"segmenter.path={settings.path} is no folder. Check the path or, for a MONAI bundle "
            "on the Hugging Face hub, give hf://owner/name."
        )
    if isinstance(settings, NnunetSettings):
        return NnunetSegmenter.open(path, protocol, settings)
    raise InputError(
        f"segmenter.path={path} is not a radnet model or a MONAI bundle. Give a run's model/ "
        "folder or a bundle's folder or, for nnU-Net's results, add segmenter=nnunet."
    )


def adjusted(segmenter: Segmenter, settings: Trainable, typed: Mapping[str, str]) -> Segmenter:
    """A saved segmenter keeps its own settings, apart from those that the user gave."""
    changes = {
        key: getattr(settings, key)
        for key in ("threshold", "smallest_inner", "smallest_share", "review_above", "mirroring")
        if is_typed(typed, f"segmenter.{key}") and hasattr(settings, key)
    }
    if not changes:
        return segmenter
    mirroring = changes.pop("mirroring", None)
    if mirroring is not None and not isinstance(segmenter, NnunetSegmenter):
        refuse_typed(typed, ["segmenter.mirroring"], "the saved segmenter is no nnU-Net")
    if isinstance(segmenter, MonaiSegmenter):
        recipe = replace(segmenter.recipe, settings=replace(segmenter.recipe.settings, **changes))
        return MonaiSegmenter(segmenter.members, recipe, segmenter.protocol)
    refuse_typed(typed, _OWN_UNET_ONLY, _NOT_OWN_UNET)
    if isinstance(segmenter, MonaiBundleSegmenter):
        bundle = replace(segmenter.recipe, adapter=replace(segmenter.recipe.adapter, **changes))
        return MonaiBundleSegmenter(bundle, segmenter.weights, segmenter.protocol)
    if isinstance(segmenter, NnunetSegmenter):
        plans = replace(segmenter.recipe, adapter=replace(segmenter.recipe.adapter, **changes))
        if mirroring and not plans.mirror_axes:
            refuse_typed(typed, ["segmenter.mirroring"], "the nnU-Net was saved without it")
        plans = replace(plans, mirror_axes=()) if mirroring is False else plans
        return NnunetSegmenter(plans, segmenter.members, segmenter.protocol)
    refuse_typed(
        typed,
        (f"segmenter.{key}" for key in changes),
        "the saved segmenter outlines the lungs by density",
    )
    return segmenter


def cross_fit(
    given: Mapping[str, MaskedScan],
    patients: pd.Series,
    protocol: Protocol,
    settings: Trainable,
    cache: Cache,
    device: str,
) -> tuple[Segmenter, dict[str, Segmenter]]:
    """The whole segmenter, and for each training case the member that never saw its patient."""
    taught = patients[patients.index.isin(list(given))]
    if taught.nunique() < settings.folds:
        raise InputError(
            f"segmenter={settings.name} learns from masks, and {taught.nunique()} training "
            f"patients have a usable one where {settings.folds} are the least. Add a mask column, "
            "or take a trained segmenter with segmenter.path=<run>/model."
        )
    folds = patient_folds(taught, np.zeros(len(taught)), settings.folds, settings.seed)
    examples = {
        given[k].key: given[k].example(int(fold))
        for k, fold in zip(taught.index, folds, strict=True)
    }
    examples = dict(sorted(examples.items()))
    whole: Ensemble
    if isinstance(settings, NnunetSettings):
        whole = _fit_nnunet(examples, protocol, settings, cache, device)
    else:
        whole = _fit_unets(examples, protocol, settings, cache, device)
    fold_of = dict(zip(taught, folds, strict=True))
    return whole, {
        str(k): whole.alone[fold_of[one]] for k, one in patients.items() if one in fold_of
    }


def _fit_nnunet(
    examples: Mapping[str, Example],
    protocol: Protocol,
    settings: NnunetSettings,
    cache: Cache,
    device: str,
) -> NnunetSegmenter:
    def write(folder: Path) -> None:
        with cache.scratch("nnunets", key) as scratch:
            nnunet.fit(folder, list(examples.values()), protocol, settings, device, scratch)

    folds = {key: example.fold for key, example in examples.items()}
    key = make_key(nnunet.segmenter.VERSION, folds, protocol.channels, protocol.labels, settings)
    return NnunetSegmenter.load(cache.folder("nnunets", key, write), protocol)


def _fit_unets(
    examples: Mapping[str, Example],
    protocol: Protocol,
    settings: MonaiSettings,
    cache: Cache,
    device: str,
) -> MonaiSegmenter:
    def write(training: Training, cases: list[Example], fold: int, key: str, folder: Path) -> None:
        from radnet.segmentation.unet.fitting import fit_member

        with cache.scratch("segmenters", key) as scratch:
            fit_member(folder, scratch, cases, protocol, training, fold, device)

    members, training = [], settings.training
    for fold in range(settings.folds):
        cases = {key: example for key, example in examples.items() if example.fold != fold}
        known = {key: example.aliases for key, example in cases.items()}
        key = make_key(monai.VERSION, known, protocol.written_labels, training, fold)
        fit = partial(write, training, list(cases.values()), fold, key)
        members.append(cache.folder("segmenters", key, fit))
    recipe = Recipe(dict(protocol.channels), tuple(protocol.labels), settings)
    return MonaiSegmenter(members, recipe, protocol)
