"""Features from a frozen, published image encoder. Nothing in it is learned from the cohort."""

import re
import shutil
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import SimpleITK as sitk
from annotated_types import Gt, Interval

from radnet.arrays import FloatArray
from radnet.errors import InputError, MissingExtraError
from radnet.features.crop import largest_sections, lesion_crop, planes
from radnet.files import file_digest, read_json

# Part of the cache key: raise it with any change to a value.
VERSION = 1
_FILES = ("config.json", "model.safetensors")
# A model's files choose among these classes, and can name no other code.
_ARCHITECTURES = {
    "dinov2": "Dinov2Model",
    "resnet": "ResNetModel",
    "convnext": "ConvNextModel",
    "convnextv2": "ConvNextV2Model",
}
_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
_CROP_VOXELS = 56


@dataclass(frozen=True)
class PretrainedSettings:
    name: Literal["pretrained"]
    encoder: str
    crop_mm: Annotated[float, Gt(0)]
    pixels: Annotated[int, Interval(ge=32, le=1024)]
    windows: dict[str, tuple[float, float]]
    # Whether it sees MRI as z-scores even where radiomic features are measured on raw values.
    z_scored: bool = True

    def resolved(self) -> "PretrainedSettings":
        """With the encoder in a local folder, downloaded if it was given by name."""
        if find_spec("transformers") is None:
            raise MissingExtraError("deep=pretrained", "pretrained")
        folder = Path(self.encoder).expanduser()
        if not folder.is_dir():
            if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", self.encoder) or folder.parent.exists():
                raise InputError(
                    f"deep.encoder={self.encoder} is no folder. Check the path, or give a Hugging "
                    "Face name as owner/name."
                )
            from huggingface_hub import snapshot_download

            try:
                folder = Path(snapshot_download(self.encoder, allow_patterns=list(_FILES)))
            except Exception as error:
                raise InputError(
                    f"deep.encoder={self.encoder} is no folder, and cannot be fetched: {error}"
                ) from error
        if not all((folder / name).is_file() for name in _FILES) or (
            read_json(folder / _FILES[0]).get("model_type") not in _ARCHITECTURES
        ):
            raise InputError(
                f"deep.encoder={self.encoder} must be a transformers model of the type "
                f"{', '.join(_ARCHITECTURES)}, with {' and '.join(_FILES)}."
            )
        return replace(self, encoder=str(folder.absolute()))

    @property
    def width(self) -> int:
        """The length of the embedding."""
        config = read_json(Path(self.encoder, _FILES[0]))
        return config.get("hidden_size") or config["hidden_sizes"][-1]

    def without_path(self) -> "PretrainedSettings":
        """With a digest of the encoder's files in place of where they are."""
        digests = [file_digest(Path(self.encoder, name)) for name in _FILES]
        return replace(self, encoder="-".join(digests))

    def copy_encoder(self, folder: Path) -> None:
        folder.mkdir()
        for name in _FILES:
            shutil.copyfile(Path(self.encoder, name), folder / name)


def embed(
    image: sitk.Image, lesion: sitk.Image, modality: str, settings: PretrainedSettings, device: str
) -> FloatArray:
    """The mean embedding of the lesion's three largest sections, black outside it."""
    import torch

    from radnet.networks.runtime import find_device

    low, high = settings.windows[modality]
    grey = ((sitk.GetArrayViewFromImage(image) - low) / (high - low)).clip(0, 1)
    inside = sitk.GetArrayViewFromImage(lesion) > 0
    spacing = image.GetSpacing()[0]
    cube = lesion_crop(grey[None], inside[None], spacing, settings.crop_mm, _CROP_VOXELS)
    masked = cube[0].astype(np.float32) * cube[1]
    sections = np.stack(planes(masked, largest_sections(cube[1])))
    colour = (sections[..., None] - _IMAGENET_MEAN) / _IMAGENET_SPREAD
    pixels = torch.tensor(colour, dtype=torch.float32).permute(0, 3, 1, 2)
    pixels = torch.nn.functional.interpolate(pixels, settings.pixels, mode="bilinear")
    found = find_device(device)
    # In full precision, since the cache holds one value for any device.
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        output = _encoder(settings.encoder, str(found))(pixels.to(found))
        return output.pooler_output.flatten(1).mean(0).cpu().numpy()


@cache
def _encoder(folder: str, device: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = getattr(transformers, _ARCHITECTURES[read_json(Path(folder, _FILES[0]))["model_type"]])
    model, found = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    if found["missing_keys"]:
        raise InputError(f"The encoder in {folder} lacks {len(found['missing_keys'])} weights.")
    return model.eval().to(device)
