"""What a file name or a series description says that an image is."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from radnet.imaging import contrast

# The kinds of image that have usual names, with their modality.
KINDS = {"t1": "mr", "t1c": "mr", "t2": "mr", "flair": "mr", "ct": "ct", "pet": "pet"}

_MASK = (
    r"seg|segs|segm|dseg|segmentations?|masks?|brainmask|labels?|labelst[rs]|roi|gtv|glistrboost"
)
_OTHER = (
    r"locali[sz]er|loc|scout|aahscout|survey|topogram|surview|calibration|cal|screen|report|mip|"
    r"minip|subtraction|subtract|subtr|sub$|dwi|dti|diff|diffusion|adc|trace|tracew|fa|"
    r"star|perf|perfusion|dsc|dce|asl|bold|fmri|tof|mra|mrv|phase|map|"
    r"t1map|t2map|t1rho|pd|pdw|nac|noac|uncorrected|fused|fusion"
)
_T2_STAR = (
    r"(3d|[se])?t2w?( ?(star\w*|stern|etoile)|sw?)|(3d)?swi(p|3d)?|e?swan|veno ?bold|"
    r"susceptibility|ha?emo(siderin)?"
)
# With T2 in the name, each of these is T2*-weighted or too distorted to stand for T2.
_NOT_SPIN_ECHO = (
    r"f?gre|gr|mpgr|grad|gradient|m?ffe|fe|fl[23]d\w*|flash|medic|me[23]d|merge|epi|ep[23]d|epi2d"
)
_T1_CONTRAST = r"t1w?(c|ce|gd|gad|post|km)|(c|ce)t1w?"
_T1 = r"(3d|[se])?t1(w|wi|n|pre|se|tse|fse|flair|tfe|ffe)?(3d)?|mprage|mp rage|[fi]?spgr|bravo"
_T2 = r"(3d|[se])?t2(w|wi|tse|fse)?"
_FLAIR = r"(3d|[se]|t2w?)?flair(3d)?|t2f|dark ?fluid|da fl"
_CONTRAST = (
    r"pre|post|postcontrast|postgad|postgd|gad|gado|gd|gadolinium|gadovist|dotarem|contrast|"
    r"ce|c|km|mdc|enh|enhanced"
)
_CT = r"ct|ctres|ldct|ctac"
_PET = r"pet|pt|suv|suvbw"
# Words that describe an image and do not tell patients apart.
_DETAIL = (
    r"ax|axial|tra|sag|sagittal|cor|coronal|2d|3d|se|tse|fse|fs|mr|mri|brain|bias|n4|reg|"
    r"image|images|img|imaging|scan|scans|volume|weighted|ac|anat|dicom|dcm|nifti|nii|raw|"
    r"imagest[rs]"
)
# The first of two words that are often written as one, as in AxT1 and T1Post.
_GLUED = re.compile(
    r"\b(ax|axial|sag|cor|tra)(?=t[12]|flair)|"
    r"\bt[12]w?(?=post|pre|flair|ax|sag|cor|tra|fs|gad|se\b|gre|ffe|epi|nativ)|"
    rf"\bt1w?(?=({contrast.PHRASE})\b)"
)
_VOCABULARY = re.compile(
    "|".join((_T1_CONTRAST, _T1, _T2, _FLAIR, _CONTRAST, _CT, _PET, _DETAIL)), re.IGNORECASE
)
# Words that could be part of an id, and describe the image as a phrase or after its sequence.
_QUALIFIERS = re.compile(
    rf"(?<![^\W_])({contrast.PHRASE}|({_T1}|{_T2}|{_FLAIR})"
    rf"(?>[\W_]*({contrast.PHRASE}|{contrast.WORD}|{_DETAIL}|fat|sat|fatsat)(?![^\W_]))+"
    r"[\W_]*$)(?![^\W_])",
    re.IGNORECASE,
)


def kind_of(text: str, modality: str | None = None) -> str | None:
    """One of KINDS, "mask", "other" for any other image, or None if the text does not say."""
    words = _words(text)
    if _has(_MASK, words):
        return "mask"
    if _has(_OTHER, words) or _is_t2_star(words):
        return "other"
    if _has(_T1_CONTRAST, words):
        # Only a minus sign negates the contrast here: in P1_pre_T1c, "pre" is the visit.
        return "t1" if contrast.has_minus_sign(text) else "t1c"
    # Before FLAIR, because "T1 FLAIR" is a T1-weighted sequence.
    if _has(_T1, words):
        return "t1c" if contrast.stated_in(text) else "t1"
    if _has(_FLAIR, words):
        return "flair"
    if _has(_T2, words):
        return "t2"
    if modality == "mr" or _has(_CT, words) == _has(_PET, words):
        return None
    return "ct" if _has(_CT, words) else "pet"


def denies_contrast(text: str) -> bool:
    return contrast.stated_in(text) is False


def is_t2_star(text: str) -> bool:
    """Whether it names T2*, susceptibility weighting, or a gradient-echo or echo-planar T2."""
    return _is_t2_star(_words(text))


def _is_t2_star(words: str) -> bool:
    # Such a word counts before T2 only if it is next to it. In EPI_01_T2 it is part of an id.
    before = rf"({_NOT_SPIN_ECHO})( echo| ({_DETAIL}))* ({_T2})"
    return _has(rf"{_T2_STAR}|{before}|({_T2}) (.* )?({_NOT_SPIN_ECHO})", words)


def _words(text: str) -> str:
    text = re.sub(r"t2w?[ _]?[*\u2217]", " t2star ", contrast.plain_letters(text))
    words = " ".join(re.findall(r"[a-z0-9]+", text))
    return _GLUED.sub(r"\g<0> ", _GLUED.sub(r"\g<0> ", words))


def _has(pattern: str, words: str) -> bool:
    return re.search(rf"\b({pattern})\b", words) is not None


def channel_kind(channel: str, modality: str | None) -> str | None:
    """The kind that a protocol's channel stands for, if it has a usual name."""
    if modality in ("ct", "pet"):
        return modality
    kind = kind_of(channel, modality)
    return kind if kind in KINDS else None


def mentions(text: str, channel: str) -> bool:
    """Whether the channel's own name is a word of the text."""
    pattern = channel.replace("_", "[^a-z0-9]?")
    return re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", text.lower()) is not None


def channels_for(kind: str | None, words: str, channels: Mapping[str, str]) -> tuple[str, ...]:
    """The channels that an image of this kind, described by these words, could be."""
    kinds = {channel: channel_kind(channel, modality) for channel, modality in channels.items()}
    by_kind = tuple(c for c in kinds if kind and kinds[c] == kind)
    if len(by_kind) == 1:
        return by_kind
    return tuple(c for c in kinds if kinds[c] in (None, kind) and mentions(words, c)) or by_kind


def split_name(stem: str, channels: Sequence[str]) -> tuple[str, str]:
    """Split a file name into the patient's id and the words that describe the image.

    `TCGA-02-0003_t1_post` gives `TCGA-02-0003` and `t1 post`.
    """
    masked = stem
    if kind_of(stem) in ("t1", "t1c", "t2", "flair"):
        masked = _QUALIFIERS.sub(lambda found: " " * len(found[0]), stem)
    words = list(re.finditer(r"[^\W_]+", masked))
    plain = [
        word
        for word in words
        if not _VOCABULARY.fullmatch(word[0]) and word[0].lower() not in channels
    ]
    if not plain:
        return "", stem
    before, after = stem[: plain[0].start()], stem[plain[-1].end() :]
    # If the end describes the image, a leading word such as GD in GD-01_t1 is part of the id.
    if kind_of(after) or any(mentions(after, channel) for channel in channels):
        return stem[: plain[-1].end()], after
    return stem[plain[0].start() : plain[-1].end()], f"{before} {after}"


def leading_identity(stem: str) -> str:
    """What stands before the first word about the image, unless it is only a series number."""
    words = re.findall(r"[^\W_]+", stem.lower())
    leading = itertools.takewhile(lambda w: not _VOCABULARY.fullmatch(w) and not kind_of(w), words)
    return re.sub(r"^\d{1,4}$", "", " ".join(leading))


def without_mask_words(stem: str) -> str:
    """`P1` for `P1_tumour_mask`."""
    return re.sub(rf"(?<![^\W_])({_MASK}|tumou?r|lesion)(?![^\W_])", "", stem, flags=re.IGNORECASE)


def is_mask_folder(name: str) -> bool:
    return re.fullmatch(_MASK, name, re.IGNORECASE) is not None


def is_non_scan_folder(name: str) -> bool:
    """Whether a folder holds masks or, in BIDS, what is not an anatomical image."""
    others = "derivatives|sourcedata|code|stimuli|phenotype|func|dwi|fmap|perf"
    return is_mask_folder(name) or re.fullmatch(others, name, re.IGNORECASE) is not None


def is_grouping_folder(name: str, channels: Sequence[str]) -> bool:
    """Whether a folder, such as `anat` or `5_T1_POST`, groups images and is not a patient's own."""
    numbered = re.fullmatch(r"\d{1,4}[\W_]+(.+)", name)
    described = numbered and kind_of(numbered[1]) in ("t1", "t1c", "t2", "flair")
    return not split_name(numbered[1] if numbered and described else name, channels)[0]


def case_folder(folder: Path, root: Path, channels: Sequence[str]) -> Path:
    """The nearest folder, from this one up to the root, that is not a grouping folder."""
    while folder != root and is_grouping_folder(folder.name, channels):
        folder = folder.parent
    return folder


def match_choice[T](choice: str, named: Mapping[T, Sequence[str]]) -> list[T]:
    """The items that a choice matches: by a whole name, else by its end, else by a part of it.

    In `a|b`, b is tried if a matches nothing. A number must match a whole name.
    """
    for wanted in (part.strip().casefold() for part in choice.split("|")):
        tests = (
            (str.__eq__,) if wanted.isdecimal() else (str.__eq__, str.endswith, str.__contains__)
        )
        for test in tests:
            found = [
                thing
                for thing, names in named.items()
                if any(test(name.strip().casefold(), wanted) for name in names)
            ]
            if found:
                return found
    return []
