"""Which tissue of the protocol each value or named structure of a mask stands for."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.volume import Volume

# Other names of a glioma's tissues, in the form that `words_of` gives.
_SYNONYMS = {
    "edema": r"(peritumoral |vasogenic )?edema(tous)?( invaded)?( tissue)?|ed|snfh",
    "necrosis": r"non ?enhancing( tumor)?( core)?|necrotic( tumor)?( core)?|ncr( net)?|netc",
    "enhancing": r"(gd |contrast )?enhanc(ing|ement)( tumor)?( core| tissue)?|et",
}
_US_SPELLINGS = {"oe": "e", "ae": "e", "tumour": "tumor", "grey": "gray", "centre": "center"}
_HOW_TO_CHOOSE = "after the path in the table ({name}::{example}) or as +data.choose.mask={example}"


def us_spelling(name: str) -> str:
    """A name in lower case and US spelling."""
    text = name.strip().casefold()
    return re.sub("|".join(_US_SPELLINGS), lambda found: _US_SPELLINGS[found[0]], text)


def words_of(name: str) -> str:
    """A name's words, so that `Tumour_Oedema` equals `tumor edema`."""
    return " ".join(re.findall(r"[^\W_]+", us_spelling(name)))


def is_synonym(name: str, tissue: str) -> bool:
    """Whether both are usual names of one tissue, as `ET` and `enhancing` are."""
    texts = words_of(name), words_of(tissue)
    return any(
        all(text == first or re.fullmatch(others, text) for text in texts)
        for first, others in _SYNONYMS.items()
    )


def tissue_for_name(name: str, tissues: list[str]) -> str | None:
    """The one tissue that a name means: in any spelling, or else as a synonym."""
    found = (
        [tissue for tissue in tissues if tissue == name]
        or [tissue for tissue in tissues if words_of(tissue) == words_of(name)]
        or [tissue for tissue in tissues if is_synonym(name, tissue)]
    )
    return found[0] if len(found) == 1 else None


def label_map(
    volume: Volume, name: str, choice: str | None, protocol: Protocol
) -> tuple[NDArray[np.uint8], list[str]]:
    """A mask file's values as the protocol's written labels, and notes."""
    where = volume.array != 0
    notes = []
    if volume.array.dtype.kind == "f" and np.isnan(volume.array).any():
        where &= ~np.isnan(volume.array)
        notes.append("NaN voxels were read as background")
    found, inverse = np.unique(volume.array[where], return_inverse=True)
    values = [_snap_to_whole(value) for value in found.tolist()]
    if choice is not None:
        meaning = _chosen_values(name, choice, protocol)
    elif len(set(values)) == 1 and not (volume.own_labels and values[0] in protocol.written_labels):
        meaning = _binary_meaning(name, values[0], protocol)
    else:
        meaning = _defined_values(name, values, protocol)
    notes += [
        f"value {v:g} was read as label {meaning[v]}" for v in values if meaning.get(v, v) != v
    ]
    labels = np.zeros(volume.array.shape, np.uint8)
    labels[where] = np.array([meaning.get(value, 0) for value in values], np.uint8)[inverse]
    return labels, list(dict.fromkeys(notes))


def _snap_to_whole(value: float) -> float:
    """Round a label that a file's scale factor has left slightly off a whole number."""
    return round(value) if 0.5 < value < 1e9 and abs(value - round(value)) < 0.02 else value


def _binary_meaning(name: str, value: float, protocol: Protocol) -> dict[float, int]:
    if len(protocol.labels) == 1 and 0 < value < np.inf:
        return {value: protocol.written_labels[0]}
    if value == 1 or (0 < value < 1) or value == 255:
        tissue = next((t for t, values in protocol.labels.items() if value in values), None)
        example = f"{tissue or next(iter(protocol.labels))}:{value:g}"
        raise CaseError(
            f"{name} is binary (0 and {value:g}), but data.labels tells "
            f"{', '.join(protocol.labels)} apart. If it is the whole lesion, use a data preset "
            "with one label. If it is one tissue, say which, "
            f"{_HOW_TO_CHOOSE.format(name=name, example=example)}."
        )
    return _defined_values(name, [value], protocol)


def _defined_values(name: str, values: Sequence[float], protocol: Protocol) -> dict[float, int]:
    meaning: dict[float, int] = {v: group[0] for group in protocol.labels.values() for v in group}
    unknown = [value for value in dict.fromkeys(values) if value not in meaning]
    if len(unknown) > 20 or any(value % 1 for value in unknown):
        raise CaseError(
            f"{name} has {len(values):,} values from {min(values):g} to {max(values):g}, so it is "
            "an image, a probability map or an interpolated mask. Give a map of whole labels."
        )
    if unknown:
        raise CaseError(
            f"{name} has label {', '.join(f'{value:g}' for value in unknown)}, which data.labels "
            f"does not define ({', '.join(map(str, sorted(meaning)))}). Add it there, or fix the "
            "mask."
        )
    # BraTS wrote enhancing tumour as 4 and later as 3. Where both occur, 4 is a resection cavity.
    if {3, 4} <= set(values) and {3, 4} in map(set, protocol.labels.values()):
        raise CaseError(
            f"{name} has both 4 and 3, which data.labels lists as two values of one tissue. "
            "If they are two tissues, give each its own entry there; if they are one, choose "
            "the values, as in +data.choose.mask=necrosis:1+oedema:2+enhancing:3+enhancing:4."
        )
    return meaning


def _terms(name: str, choice: str, protocol: Protocol) -> list[tuple[str, int]]:
    """Parse `GTV+node` or `oedema:Edema+enhancing:ET` into names and written labels."""
    terms = []
    for term in choice.split("+"):
        tissue, colon, rest = (part.strip() for part in term.partition(":"))
        if colon and (called := tissue_for_name(tissue, list(protocol.labels))):
            terms.append((rest, protocol.labels[called][0]))
        elif len(protocol.labels) == 1:
            terms.append((term.strip(), protocol.written_labels[0]))
        elif not tissue.isdecimal() and (called := tissue_for_name(term, list(protocol.labels))):
            terms.append((term.strip(), protocol.labels[called][0]))
        else:
            raise CaseError(
                f"the choice {term!r} for {name} does not say which of "
                f"{', '.join(protocol.labels)} it is. Write it as "
                f"{next(iter(protocol.labels))}:{term}, and join several with +."
            )
    return terms


def _chosen_values(name: str, choice: str, protocol: Protocol) -> dict[Any, int]:
    terms = _terms(name, choice, protocol)
    try:
        return {float(value): label for value, label in terms}
    except ValueError:
        raise CaseError(
            f"{name} has numbered labels, and the choice {choice!r} is not made of numbers. "
            "Choose by value, as in 1+2."
        ) from None


def unique_names(names: Sequence[str], numbers: Sequence[int]) -> list[str]:
    """A name that is shared or empty gets its structure's number, as in `Tumour@2`."""
    counts = Counter(name.casefold() for name in names)
    return [
        name if name and counts[name.casefold()] == 1 else f"{name or 'unnamed'}@{number}"
        for name, number in zip(names, numbers, strict=True)
    ]


def chosen_structures(
    name: str,
    structures: Sequence[str],
    choice: str | None,
    protocol: Protocol,
    numbers: Sequence[int | None] = (),
) -> dict[int, int]:
    """The written label of each chosen structure, by its index in the list, outermost first.

    Where the structures have `numbers`, a choice may give one in place of a name.
    """
    if choice is None:
        chosen = _named_as_tissues(name, structures, protocol)
    else:
        # A name may itself hold a plus or a colon.
        whole = len(protocol.labels) == 1 and _key(choice) in map(_key, structures)
        terms = [(choice, protocol.written_labels[0])] if whole else _terms(name, choice, protocol)
        chosen = [(_index_of(name, structures, numbers, wanted), label) for wanted, label in terms]
    return dict(sorted(chosen, key=lambda pair: protocol.written_labels.index(pair[1])))


def _key(structure: str) -> str:
    return structure.strip().casefold()


def _listed(structures: Sequence[str]) -> str:
    return ", ".join(map(repr, structures)) or "none"


def _named_as_tissues(
    name: str, structures: Sequence[str], protocol: Protocol
) -> list[tuple[int, int]]:
    """The default choice: a lone structure, or those that are named as the protocol's tissues."""
    single = len(protocol.labels) == 1
    if single and len(structures) == 1:
        return [(0, protocol.written_labels[0])]
    tissues = (tissue_for_name(structure, list(protocol.labels)) for structure in structures)
    named = [(at, protocol.labels[tissue][0]) for at, tissue in enumerate(tissues) if tissue]
    if not named or len(named) != (1 if single else len(structures)):
        first = structures[0] if structures else "GTV"
        example = first if single else f"{next(iter(protocol.labels))}:{first}"
        raise CaseError(
            f"{name} has the structures {_listed(structures)}. Say which to use, joining several "
            f"with +, {_HOW_TO_CHOOSE.format(name=name, example=example)}."
        )
    return named


def _index_of(
    name: str, structures: Sequence[str], numbers: Sequence[int | None], wanted: str
) -> int:
    """The index of a structure, by exact name, then by another spelling, then by number."""
    places = [at for at, structure in enumerate(structures) if _key(structure) == _key(wanted)] or [
        at
        for at, structure in enumerate(structures)
        if us_spelling(structure) == us_spelling(wanted)
    ]
    if not places and wanted.isdecimal() and int(wanted) in numbers:
        return numbers.index(int(wanted))
    if len(places) != 1:
        by_number = ", or by number: " + ", ".join(map(str, numbers)) if any(numbers) else ""
        raise CaseError(
            f"{name} has {len(places) or 'no'} structures called {wanted!r}. "
            f"Choose among {_listed(structures)}{by_number}."
        )
    return places[0]
