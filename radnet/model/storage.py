"""A model on disk: all that prediction needs, and nothing that can run code."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.errors import InputError, StudyWarning
from radnet.estimators.chain import Chain
from radnet.estimators.estimator import Estimator
from radnet.files import new_folder, read_json, write_json
from radnet.imaging import read_image
from radnet.model import Model, ModelInputs, manifest, migration, probe
from radnet.model.card import model_card
from radnet.model.training_summary import TrainingSummary
from radnet.registry import adapter
from radnet.segmentation import Segmenter
from radnet.segmentation.base import is_stored, load_segmenter, save_segmenter
from radnet.shipped import model_folder

_ATLAS = "atlas.mha"
_ENCODER = "encoder"
_SEGMENTER = "segmenter"
_INPUTS = "study.json"
_SUMMARY = "experience.json"


def write_model(model: Model, folder: Path) -> None:
    with new_folder(folder) as partial:
        inputs, chain = model.inputs, model.chain
        if atlas := _atlas(inputs):
            sitk.WriteImage(read_image(Source(atlas)), partial / _ATLAS, useCompression=True)
            inputs = _with_atlas(inputs, _ATLAS)
        if inputs.pretrained:
            inputs.pretrained.copy_encoder(partial / _ENCODER)
            inputs = replace(inputs, pretrained=replace(inputs.pretrained, encoder=_ENCODER))
        write_json(partial / _INPUTS, asdict(inputs))
        write_json(partial / _SUMMARY, asdict(model.training))
        write_json(partial / "warnings.json", [asdict(one) for one in model.warnings])
        if model.segmenter is not None:
            save_segmenter(model.segmenter, partial / _SEGMENTER)
        for index, link in enumerate(chain.links.values()):
            link.save(partial / "classifier" / f"link{index}")
            probe.write(partial / f"probe{index}.npz", link)
        content = {"name": chain.name, "upstream": chain.upstream, "subtypes": chain.subtypes}
        write_json(partial / "classifier" / "chain.json", content | {"targets": list(chain.links)})
        (partial / "README.md").write_text(model_card(model), encoding="utf-8")
        manifest.write(partial)


def read_model(folder: Path, trusted: Sequence[type | str]) -> Model:
    folder = model_folder(folder)
    version, changed = manifest.verify(folder)
    if not (folder / _INPUTS).exists():
        raise InputError(
            f"The model in {folder} is a segmenter with no classifier. Use it with "
            f"segmenter=monai segmenter.path={folder}."
        )
    try:
        stored = migration.migrated_inputs(read_json(folder / _INPUTS), version)
        inputs = adapter(ModelInputs).validate_python(stored)
        if _atlas(inputs):
            inputs = _with_atlas(inputs, str(folder / _ATLAS))
        if inputs.pretrained:
            encoder = replace(inputs.pretrained, encoder=str(folder / _ENCODER)).resolved()
            inputs = replace(inputs, pretrained=encoder)
        segmenter = None
        if inputs.protocol and is_stored(folder / _SEGMENTER):
            segmenter = load_segmenter(folder / _SEGMENTER, inputs.protocol)
        chain = _read_chain(folder / "classifier", version, trusted)
        stored = migration.migrated_summary(read_json(folder / _SUMMARY), version)
        summary = adapter(TrainingSummary).validate_python(stored)
        listed = migration.migrated_warnings(read_json(folder / "warnings.json"), version)
        warnings = [StudyWarning(**one) for one in listed]
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
        raise InputError(f"The model in {folder} cannot be opened: {error}") from error
    for index, link in enumerate(chain.links.values()):
        probe.verify(folder / f"probe{index}.npz", link)
    warnings += [
        StudyWarning(
            "version",
            f"radnet's {stage} stage has changed since this model was trained, so its inputs may "
            "differ. Train it again, or check it on cases with known outcomes.",
        )
        for stage in changed
        if stage in _stages(inputs, segmenter, chain)
    ]
    return Model(inputs, segmenter, chain, tuple(warnings), summary)


def _read_chain(folder: Path, version: int, trusted: Sequence[type | str]) -> Chain:
    content, links = read_json(folder / "chain.json"), {}
    for index, target in enumerate(content["targets"]):
        own = folder / f"link{index}"
        stored = migration.migrated_classifier(read_json(own / "classifier.json"), target, version)
        links[target] = Estimator.load(own, stored, trusted)
    return Chain(content["name"], links, content["upstream"], content["subtypes"])


def _stages(inputs: ModelInputs, segmenter: Segmenter | None, chain: Chain) -> set[str]:
    """Those that a case goes through, under their names in the manifest."""
    used = {
        "preprocessing": inputs.protocol,
        segmenter.stage() if segmenter else "": segmenter,
        "radiomics": inputs.features,
        "ith": inputs.features and inputs.features.ith,
        "rings": inputs.features and inputs.features.rings,
        "habitats": inputs.features and inputs.features.habitats,
        "crop": inputs.pretrained or any(link.uses_cnn for link in chain.links.values()),
        "pretrained": inputs.pretrained,
    }
    return {stage for stage, part in used.items() if part}


def save_segmenter_alone(segmenter: Segmenter, folder: Path) -> None:
    """A `model/` folder with no classifier."""
    with new_folder(folder) as partial:
        save_segmenter(segmenter, partial / _SEGMENTER)
        manifest.write(partial)


def is_model(folder: Path) -> bool:
    return manifest.is_in(model_folder(folder))


def segmenter_folder(folder: Path) -> Path:
    """Where a `model/` folder has its segmenter, for use in another study."""
    folder = model_folder(folder)
    manifest.verify(folder)
    if not is_stored(folder / _SEGMENTER):
        raise InputError(f"The model in {folder} has no segmenter.")
    return folder / _SEGMENTER


def _atlas(inputs: ModelInputs) -> Path | None:
    brain = inputs.protocol.brain if inputs.protocol else None
    return Path(brain.atlas) if brain and brain.atlas else None


def _with_atlas(inputs: ModelInputs, atlas: str) -> ModelInputs:
    assert inputs.protocol and inputs.protocol.brain
    brain = replace(inputs.protocol.brain, atlas=atlas)
    return replace(inputs, protocol=replace(inputs.protocol, brain=brain))
