"""From `segmenter.path` to a bundle's folder."""

import re
from importlib.util import find_spec
from pathlib import Path

from radnet.errors import InputError, MissingExtraError

METADATA = "configs/metadata.json"
# A bundle's scripts are never fetched.
_FETCHED = ["configs/*", "models/*.pt", "models/*.pth", "models/*.safetensors"]


def is_bundle(path: Path | str) -> bool:
    """Whether it is a bundle's folder, or is nothing on disk and reads as a name on the hub."""
    return (Path(path).expanduser() / METADATA).is_file() or _hub_name(Path(path)) is not None


def bundle_folder(path: Path | str) -> Path:
    folder = Path(path).expanduser()
    if name := _hub_name(folder):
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


def _hub_name(path: Path) -> str | None:
    """The model zoo's bundles are under MONAI/, which may be left out."""
    name = path.as_posix()
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or Path(path.parts[0]).exists():
        return None
    return name if "/" in name else f"MONAI/{name}"
