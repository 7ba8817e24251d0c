"""Making what users type acceptable to Hydra's grammar."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import OverrideParseException

from radnet.errors import InputError

# Their values are text, whatever they look like: out=007, input=a,b.csv.
_TEXT_KEYS = re.compile(
    r"out|cache|checkpoint|input|positive|target|data\.(table|brain\.atlas|choose\.\w+)"
    r"|features\.params|segmenter\.path|deep\.encoder|subgroups"
    r"|expression|table|gene_sets|score|covariates|sweep"
)


def as_hydra_arguments(arguments: Sequence[str]) -> list[str]:
    """Options first, as Hydra's parser needs, then the overrides with text quoted."""
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    overrides = [text for text in arguments if "=" in text and not text.startswith("-")]
    options = [text for text in arguments if text not in overrides]
    return options + [_override(text, sweeping) for text in overrides]


def _override(text: str, sweeping: bool) -> str:
    key, value = text.split("=", 1)
    if key == "data" and value.endswith((".yaml", ".yml")):
        return f"data={_register_preset(Path(value))}"
    if key.startswith(("data.choose.", "links.")):
        key = f"++{key}"
    if value == "null" or value.startswith(("'", '"', "{")):
        return f"{key}={value}"
    if value.startswith("[") and value.endswith("]"):
        return f"{key}={value}" if _parses(text) else f"{key}=[{_quoted_items(value[1:-1])}]"
    if not _TEXT_KEYS.fullmatch(key.lstrip("+")):
        return f"{key}={value}"
    several = sweeping and key != "out" and not Path(value).exists()
    return f"{key}={_quoted_items(value) if several else _quoted(value)}"


def _quoted(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def _quoted_items(values: str) -> str:
    items = [item.strip() for item in values.split(",")]
    return ",".join(item if item == "null" else _quoted(item) for item in items)


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_override(override)
    except OverrideParseException:
        return False
    return True


def _register_preset(path: Path) -> str:
    """Offer a user's own YAML file as an option of the `data` group."""
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"data={path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold settings such as `channels: {{ct: ct}}`.")
    ConfigStore.instance().store("own", content, group="data")
    return "own"
