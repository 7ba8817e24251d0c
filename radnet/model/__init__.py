"""A trained model on disk: all that prediction needs, and nothing that can run code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import SimpleITK as sitk
from pydantic import TypeAdapter

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.estimators.chain import Chain
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.files import new_folder, read_json, write_json
from radnet.imaging import read_image
from radnet.model import manifest, probe
from radnet.model.card import model_card
from radnet.model.migration import migrated_experience, migrated_study
from radnet.model.training_summary import TrainingSummary
from radnet.segmentation import Segmenter
from radnet.segmentation.base import is_stored, load_segmenter, save_segmenter

_ATLAS = "atlas.mha"
_ENCODER = "encoder"
_SEGMENTER = "segmenter"


@dataclass(frozen=True)
class Study:
    """What a model expects of a case."""

    synthetic: bool
    # Columns that the table must have, and whether each is numeric.
    predictors: dict[str, bool]
    sites: tuple[str, ...]
    protocol: Protocol | None
    features: FeatureSettings | None
    pretrained: PretrainedSettings | None
    # The headers that data.id and data.patient gave in training.
    id_header: str | None = None
    patient_header: str | None = None


@dataclass(frozen=True)
class Bundle:
    study: Study
    # None where the model was trained on manual masks or on a table.
    segmenter: Segmenter | None
    chain: Chain
    # What a user of its predictions must be told.
    warnings: tuple[str, ...]
    experience: TrainingSummary

    def choosing(self, choose: Mapping[str, str]) -> "Bundle":
        """With other choices of series or structure, which differ from hospital to hospital."""
        protocol = self.study.protocol
        if unknown := choose.keys() - ({*protocol.channels, "mask"} if protocol else set()):
            raise InputError(f"data.choose names {min(unknown)}, which is no image of this model.")
        if protocol is None:
            return self
        protocol = replace(protocol, choose={**protocol.choose, **choose})
        return replace(self, study=replace(self.study, protocol=protocol))

    def save(self, folder: Path) -> None:
        with new_folder(folder) as partial:
            study = self.study
            if atlas := _atlas(study):
                sitk.WriteImage(read_image(Source(atlas)), partial / _ATLAS, useCompression=True)
                study = _with_atlas(study, _ATLAS)
            if study.pretrained:
                study.pretrained.copy_encoder(partial / _ENCODER)
                study = replace(study, pretrained=replace(study.pretrained, encoder=_ENCODER))
            write_json(partial / "study.json", asdict(study))
            write_json(partial / "experience.json", asdict(self.experience))
            write_json(partial / "warnings.json", self.warnings)
            if self.segmenter is not None:
                save_segmenter(self.segmenter, partial / _SEGMENTER)
            self.chain.save(partial / "classifier")
            for index, link in enumerate(self.chain.links.values()):
                probe.write(partial / f"probe{index}.npz", link)
            (partial / "README.md").write_text(
                model_card(self.chain, study.synthetic, self.warnings, self.experience.performance),
                encoding="utf-8",
            )
            manifest.write(partial)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """Open a run's `model/` folder, or the run's own folder."""
        folder = _model_folder(folder)
        version, changed = manifest.verify(folder)
        if not (folder / "study.json").exists():
            raise InputError(
                f"The model in {folder} is a segmenter with no classifier. Use it with "
                f"segmenter=monai segmenter.path={folder}."
            )
        try:
            stored = migrated_study(read_json(folder / "study.json"), version)
            study = TypeAdapter(Study).validate_python(stored)
            if _atlas(study):
                study = _with_atlas(study, str(folder / _ATLAS))
            if study.pretrained:
                encoder = replace(study.pretrained, encoder=str(folder / _ENCODER)).resolved()
                study = replace(study, pretrained=encoder)
            segmenter = None
            if study.protocol and is_stored(folder / _SEGMENTER):
                segmenter = load_segmenter(folder / _SEGMENTER, study.protocol)
            chain = Chain.load(folder / "classifier")
            stored = migrated_experience(read_json(folder / "experience.json"), version)
            known = TypeAdapter(TrainingSummary).validate_python(stored)
            warnings = read_json(folder / "warnings.json")
        except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
            raise InputError(f"The model in {folder} cannot be opened: {error}") from error
        for index, link in enumerate(chain.links.values()):
            probe.verify(folder / f"probe{index}.npz", link)
        bundle = cls(study, segmenter, chain, tuple(warnings), known)
        changes = [
            f"radnet's {stage} stage has changed since this model was trained, so its inputs may "
            "differ. Train it again, or check it on cases with known outcomes."
            for stage in changed
            if stage in bundle.stages
        ]
        return replace(bundle, warnings=(*warnings, *changes))

    @property
    def stages(self) -> set[str]:
        """Those that a case goes through, under their names in the manifest."""
        study = self.study
        used = {
            "preprocessing": study.protocol,
            self.segmenter.stage() if self.segmenter else "": self.segmenter,
            "radiomics": study.features,
            "ith": study.features and study.features.ith,
            "crop": study.pretrained or any(link.uses_cnn for link in self.chain.links.values()),
            "pretrained": study.pretrained,
        }
        return {stage for stage, part in used.items() if part}


def save_segmenter_alone(segmenter: Segmenter, folder: Path) -> None:
    """A `model/` folder with no classifier."""
    with new_folder(folder) as partial:
        save_segmenter(segmenter, partial / _SEGMENTER)
        manifest.write(partial)


def is_model(folder: Path) -> bool:
    return manifest.is_in(_model_folder(folder))


def open_segmenter(folder: Path, protocol: Protocol) -> Segmenter:
    """The segmenter of a `model/` folder, for use in another study."""
    folder = _model_folder(folder)
    manifest.verify(folder)
    if not is_stored(folder / _SEGMENTER):
        raise InputError(f"The model in {folder} has no segmenter.")
    return load_segmenter(folder / _SEGMENTER, protocol)


def _model_folder(folder: Path) -> Path:
    return (folder / "model" if (folder / "model").is_dir() else folder).absolute()


def _atlas(study: Study) -> Path | None:
    brain = study.protocol.brain if study.protocol else None
    return Path(brain.atlas) if brain and brain.atlas else None


def _with_atlas(study: Study, atlas: str) -> Study:
    assert study.protocol and study.protocol.brain
    brain = replace(study.protocol.brain, atlas=atlas)
    return replace(study, protocol=replace(study.protocol, brain=brain))
