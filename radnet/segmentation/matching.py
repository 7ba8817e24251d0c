"""Matching the inputs and outputs of another tool's model to a study's channels and tissues.

They are matched by name, since label 1 is oedema in one BraTS model and necrosis in the next.
"""

import fnmatch
import re
from collections.abc import Sequence

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.imaging.names import channel_kind, kind_of

_SYNONYMS = (
    r"wt|(whole|complete)(tumor)?",
    r"tc|(tumor)?core",
    r"et|(gd)?enhancing(tumor)?",
    r"ed|snfh|(peritumoral)?o?edema",
    r"ncr|ncrnet|netc?|necrosis|(necrotic(and)?)?(nonenhancing|necrotic)(tumor)?(core)?",
)


def match_channels(
    theirs: Sequence[str], protocol: Protocol, given: Sequence[str] = ()
) -> tuple[str, ...]:
    """Our channel for each of a model's inputs, unless the user has `given` them."""
    found: Sequence[str | None] = given or [
        _channel(name, protocol, len(theirs) == 1) for name in theirs
    ]
    known = tuple(name for name in found if name and name in protocol.channels)
    if not len(set(known)) == len(found) == len(theirs):
        raise InputError(
            f"The segmenter takes the channels {_listed(theirs)}, and "
            + (f"segmenter.channels is {_listed(given)}" if given else "the names are unclear")
            + f". List one of {_listed(list(protocol.channels))} for each, in the segmenter's "
            "order, in segmenter.channels; or use a data preset that has them."
        )
    return known


def match_outputs(
    theirs: Sequence[str], protocol: Protocol, given: Sequence[str | None] = ()
) -> tuple[str | None, ...]:
    """The tissue of each output but the background, or None for one that is left out.

    An output for a nested region stands for that region's outermost tissue. `given` has an entry
    for each output, or one such as "kidney_*:kidney" for just those that are wanted.
    """
    tissues = list(protocol.labels)
    if given and all(":" in str(entry) for entry in given):
        given = _by_pattern(theirs, [str(entry) for entry in given])
    if not given and len(theirs) == len(tissues) == 1:
        return (tissues[0],)
    found = tuple(name and _tissue(name, protocol) for name in given or theirs)
    unknown = [name for name, ours in zip(given or theirs, found, strict=True) if name and not ours]
    if len(found) != len(theirs):
        finding = f"segmenter.outputs has {len(found)} entries"
    elif unknown:
        finding = f"{unknown[0]} is no tissue or region of this study"
    elif absent := [tissue for tissue in tissues if tissue not in found]:
        finding = f"none of them is {_listed(absent)}"
    else:
        return found
    raise InputError(
        f"The segmenter outputs {_listed(theirs)}, and {finding}. List one of "
        f"{_listed(list(dict.fromkeys([*tissues, *protocol.regions])))} or null for each, in the "
        "segmenter's order, in segmenter.outputs; or name just those that you want, as in "
        f"segmenter.outputs=[<output>:{tissues[-1]}]; or use a data preset with its tissues."
    )


def _by_pattern(theirs: Sequence[str], entries: Sequence[str]) -> list[str | None]:
    """What "pattern:ours" entries say of each output. Case does not count, and _ is a space."""
    names = [name.lower().replace(" ", "_") for name in theirs]
    found: dict[str, str] = {}
    for entry in entries:
        pattern, _, ours = entry.rpartition(":")
        matches = fnmatch.filter(names, pattern.lower().replace(" ", "_"))
        if not matches or any(found.setdefault(name, ours) != ours for name in matches):
            finding = "an output that an earlier entry has" if matches else "no output"
            raise InputError(
                f"{entry} in segmenter.outputs names {finding}. The segmenter outputs "
                f"{_listed(theirs)}."
            )
    return [found.get(name) for name in names]


def _channel(name: str, protocol: Protocol, only_input: bool) -> str | None:
    if name.lower() in protocol.channels:
        return name.lower()
    if kind := kind_of(name):
        found = [c for c, m in protocol.channels.items() if channel_kind(c, m) == kind]
    elif re.search(r"\bmri?\b", name, re.IGNORECASE):
        found = [c for c, modality in protocol.channels.items() if modality == "mr"]
    else:
        found = list(protocol.channels) if only_input else []
    return found[0] if len(found) == 1 else None


def _tissue(name: str, protocol: Protocol) -> str | None:
    tissues = list(protocol.labels)
    meant = {tissue: tissue for tissue in tissues}
    for region, parts in protocol.regions.items():
        if set(parts) == set(nested := tissues[-len(parts) :]):
            meant.setdefault(region, nested[0])
    found = {tissue for ours, tissue in meant.items() if _meaning(ours) == _meaning(name)}
    return meant.get(name) or (found.pop() if len(found) == 1 else None)


def _meaning(name: str) -> str:
    word = re.sub(r"[\W_]", "", name.lower()).replace("tumour", "tumor")
    return next((pattern for pattern in _SYNONYMS if re.fullmatch(pattern, word)), word)


def _listed(names: Sequence[str]) -> str:
    return f"[{', '.join(names)}]"
