"""Making what users type acceptable to Hydra's grammar."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from radnet.errors import InputError

# Their values are text, whatever they look like: out=007, input=a,b.csv.
_TEXT_KEYS = re.compile(
    r"out|cache|checkpoint|input|positive|target|data\.(table|id|patient|brain\.atlas|choose\.\w+)"
    r"|features\.params|segmenter\.path|deep\.encoder|subgroups|data\.(clinical|features|ignore)"
    r"|expression|table|gene_sets|score|covariates|categorical|missing|sweep|event|event_value"
)
_YAML = (".yaml", ".yml")


def as_hydra_arguments(arguments: Sequence[str]) -> list[str]:
    """Options first, as Hydra's parser needs, then the overrides with text quoted."""
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    overrides = [text for text in arguments if "=" in text and not text.startswith("-")]
    options = [text for text in arguments if text not in overrides]
    return options + [_override(text, sweeping) for text in overrides]


def typed_settings(overrides: Sequence[str]) -> dict[str, str]:
    """Each key that the overrides set, down to the leaves of a mapping, with its value as text."""

    def leaves(key: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict) and value:
            for name, inner in value.items():
                yield from leaves(f"{key}.{name}", inner)
        else:
            yield key, value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    parsed = OverridesParser.create().parse_overrides(list(overrides))
    own = (one for one in parsed if not one.key_or_group.startswith("hydra"))
    return dict(leaf for one in own for leaf in leaves(one.key_or_group, one.value()))


def _override(text: str, sweeping: bool) -> str:
    key, value = text.split("=", 1)
    several = sweeping and key != "out" and not _is_path(value)
    choices = re.findall(r"\[[^\]]*\](?=,|$)|[^,]+", value) if several else [value]
    if key == "data" and any(choice.endswith(_YAML) for choice in choices):
        return f"data={','.join(map(preset_option, choices))}"
    if key.startswith(("data.choose.", "links.")):
        key = f"++{key}"
    if value.startswith(("'", '"', "{")) or (_is_list(value) and _parses(text)):
        return f"{key}={value}"
    if _TEXT_KEYS.fullmatch(key.lstrip("+")) or _is_list(value):
        value = ",".join(_as_text(choice.strip() if several else choice) for choice in choices)
    return f"{key}={value}"


def _is_path(value: str) -> bool:
    try:
        return Path(value).exists()
    except OSError:
        # A long sweep is too long for a file's name.
        return False


def _is_list(value: str) -> bool:
    return value.startswith("[") and value.endswith("]")


def _as_text(value: str) -> str:
    if _is_list(value):
        items = [item.strip() for item in value[1:-1].split(",")]
        return f"[{','.join(_as_text(item) for item in items if item)}]"
    return value if value == "null" else quoted(value)


def quoted(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_override(override)
    except HydraException:
        return False
    return True


def preset_option(choice: str) -> str:
    """The option of the `data` group. A user's own YAML file is added to those."""
    if not choice.endswith(_YAML):
        return choice
    path = Path(choice).expanduser()
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"data={path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold settings such as `channels: {{ct: ct}}`.")
    # The digest keeps apart two files of one name, and a file from the preset of its name.
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII) + f"_{zlib.crc32(bytes(path)):08x}"
    ConfigStore.instance().store(f"own_{name}", content, group="data")
    return f"own_{name}"
