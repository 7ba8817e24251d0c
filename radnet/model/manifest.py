"""A saved model's format version, file hashes and library versions."""

from pathlib import Path

from radnet import imaging
from radnet.errors import InputError
from radnet.execution.run_record import library_versions
from radnet.features import crop, habitats, ith, pretrained, radiomics, rings
from radnet.files import folder_digests, read_json, write_json
from radnet.registry import named_classes
from radnet.segmentation import Segmenter

FORMAT = 6
_NAME = "manifest.json"
_STAGES = {
    "preprocessing": imaging.VERSION,
    "radiomics": radiomics.VERSION,
    "ith": ith.VERSION,
    "rings": rings.VERSION,
    "habitats": habitats.VERSION,
    "crop": crop.VERSION,
    "pretrained": pretrained.VERSION,
}


def write(folder: Path) -> None:
    content = {"format": FORMAT, "stages": _stage_versions(), "libraries": library_versions()}
    write_json(folder / _NAME, content | {"files": folder_digests(folder)})


def is_in(folder: Path) -> bool:
    return (folder / _NAME).is_file()


def verify(folder: Path) -> tuple[int, list[str]]:
    """Refuse a damaged or newer model. Returns its format, and the stages that have changed."""
    if not is_in(folder):
        raise InputError(f"{folder} is not a radnet model. Give a run's model/ folder.")
    try:
        content = read_json(folder / _NAME)
        if content["format"] > FORMAT:
            raise InputError(
                f"The model in {folder} has format {content['format']}, and this radnet reads "
                f"up to {FORMAT}. Upgrade radnet."
            )
        expected, stages = dict(content["files"]), dict(content["stages"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {folder} is damaged: {_NAME} is unreadable.") from error
    found = folder_digests(folder)
    for name, digest in expected.items():
        if found.get(name) != digest:
            state = "has changed" if name in found else "is missing"
            raise InputError(f"The model in {folder} is damaged: {name} {state}. Copy it again.")
    current = _stage_versions()
    changed = [stage for stage, version in stages.items() if current.get(stage) != version]
    return content["format"], changed


def _stage_versions() -> dict[str, int]:
    return {one.stage(): one.version for one in named_classes(Segmenter).values()} | _STAGES
