"""The names that people and data sets give to tissues."""

import re

# Other names of a glioma's tissues, as `plain` spells them.
_SYNONYMS = {
    "edema": r"(peritumoral |vasogenic )?edema(tous)?( invaded)?( tissue)?|ed|snfh",
    "necrosis": r"non ?enhancing( tumor)?( core)?|necrotic( tumor)?( core)?|ncr( net)?|netc",
    "enhancing": r"(gd |contrast )?enhanc(ing|ement)( tumor)?( core| tissue)?|et",
}
_US_SPELLINGS = {"oe": "e", "ae": "e", "tumour": "tumor", "grey": "gray", "centre": "center"}


def respelt(name: str) -> str:
    """In lower case and US spelling."""
    text = name.strip().casefold()
    return re.sub("|".join(_US_SPELLINGS), lambda found: _US_SPELLINGS[found[0]], text)


def plain(name: str) -> str:
    """A name's words, so that `Tumour_Oedema` equals `tumor edema`."""
    return " ".join(re.findall(r"[^\W_]+", respelt(name)))


def is_synonym(name: str, tissue: str) -> bool:
    """Whether both are usual names of one tissue, as `ET` and `enhancing` are."""
    texts = plain(name), plain(tissue)
    return any(
        all(text == first or re.fullmatch(others, text) for text in texts)
        for first, others in _SYNONYMS.items()
    )


def tissue_called(name: str, tissues: list[str]) -> str | None:
    """The one tissue that a name means: in any spelling, or else as a synonym."""
    found = (
        [tissue for tissue in tissues if tissue == name]
        or [tissue for tissue in tissues if plain(tissue) == plain(name)]
        or [tissue for tissue in tissues if is_synonym(name, tissue)]
    )
    return found[0] if len(found) == 1 else None
