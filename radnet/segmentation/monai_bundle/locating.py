"""From `segmenter.path` to a bundle's folder."""

import re
from importlib.util import find_spec
from pathlib import Path

from radnet.errors import InputError, MissingExtraError

METADATA = "configs/metadata.json"
# A bundle's scripts are never fetched.
_FETCHED = ["configs/*", "models/*.pt", "models/*.pth", "models/*.safetensors"]


def is_bundle(path: Path | str) -> bool:
    """Whether it is a bundle's folder, or its name on the hub."""
    return (Path(path).expanduser() / METADATA).is_file() or _hub_name(str(path)) is not None


def bundle_folder(path: Path | str) -> Path:
    folder = Path(path).expanduser()
    if name := _hub_name(str(path)):
        if find_spec("huggingface_hub") is None:
            raise MissingExtraError(f"segmenter.path={path} is no folder. As a hub name, it", "hub")
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=_FETCHED))
        except Exception as error:
            raise InputError(
                f"segmenter.path={path} is no folder, and {name} cannot be fetched from the "
                f"Hugging Face hub: {error}\nCheck the name, or download the bundle and give its "
                "folder."
            ) from error
    if not (folder / METADATA).is_file():
        raise InputError(f"segmenter.path={path} is no MONAI bundle: it has no {METADATA}.")
    return folder


def _hub_name(path: str) -> str | None:
    """hf://owner/name, or a bundle of the model zoo. Anything else may be a mistyped folder."""
    if found := re.fullmatch(r"hf://([\w.-]+/[\w.-]+)", path):
        return found[1]
    found = re.fullmatch(r"MONAI/([\w.-]+)|(\w+_\w+_(?:segmentation|anatomy))", path)
    return f"MONAI/{found[1] or found[2]}" if found and not Path(path).exists() else None
