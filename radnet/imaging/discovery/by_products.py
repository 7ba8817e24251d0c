"""Files that converters, skull strippers and organ segmenters write beside a scan, by name."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from radnet.imaging import names
from radnet.imaging.masks.tissues import words_of

# In the form that `words_of` gives. They include the classes of TotalSegmentator's main task.
_ORGANS = (
    r"brain|head|skull|skin|scalp|body|gm|wm|csf|ventricles?|lungs?|lobes?|airways?|trachea|"
    r"esophagus|thyroid|heart|atrial|atrium|myocardium|aorta|vein|artery|vena|vessels?|trunk|"
    r"liver|spleen|pancreas|gallbladder|kidneys?|adrenal|stomach|duodenum|bowel|colon|rectum|"
    r"bladder|prostate|breasts?|bones?|sacrum|sternum|costal|humerus|scapula|clavicula|femur|hip|"
    r"ribs?|vertebre|spinal|gluteus|autochthon|iliopsoas|muscles?|fat|organs?"
)
_QUALIFIERS = (
    r"left|right|upper|middle|lower|superior|inferior|gland|cord|cyst|small|urinary|common|cava|"
    r"carotid|subclavian|brachiocephalic|pulmonary|iliac|portal|and|splenic|appendage|cartilages|"
    r"maximus|medius|minimus|subcutaneous|torso|skeletal|trunc|extremities"
)
_ORGAN_NAME = re.compile(
    rf"(({_QUALIFIERS}) )*({_ORGANS})( ({_ORGANS}|{_QUALIFIERS}))*|"
    r"rib (left|right) \d+|vertebre [ctls]\d+"
)
# Words that only tools for normal anatomy put in a mask's name.
_ANATOMY_TOOLS = re.compile(
    r"\b(bet|hdbet|deepbet|synthstrip|robex|ss|(skull ?)?strip(ped)?|brain|head|body|lungs?|skull)"
    r" ?mask|\b(brain|head|body|lungs?|skull) ?seg|brain ?extraction|"
    r"\b(inskull|outskull|outskin|aseg|aparc|wmparc|synthseg|firstseg|pveseg|probseg|dseg|"
    r"total ?seg\w*|ptv\d*|ctv\d*)\b"
)
_LESION = re.compile(r"\b(tumors?|lesions?|nodules?|cancer|mass|mets?|metastas[ei]s|gtv\w*)\b")
_ORGAN_FOLDER = re.compile(r"(.* )?(total ?seg(mentator)?|organs)( (out|outputs?|results|masks))?")

# dcm2niix resamples a series with a gantry tilt or uneven slices, whose positions NIfTI may lose.
_CORRECTED = r"_(Tilt|Eq)(_\d+)?[a-z]?"
# The same image again: cropped, motion-corrected, or without its skull.
_COPY = (
    r"_(Crop_\d+[a-z]?|MoCo)|_?BrainExtractionBrain|_?ExtractedBrain0N4|"
    r"[_.-](?i:(hd[_-]?|deep)?bet|brain|synthstrip|robex|(skull[_-]?)?strip(ped)?|ss|restore)"
)
# dcm2niix's phase and complex parts, and the overlays that it finds in DICOM files.
_COMPONENT = r"_(ph|phMag|real|imaginary|ROI\d+)[a-z]?"
# The maps of FSL, FreeSurfer, ANTs and organ segmenters.
_MAP = (
    r"_?(BrainExtractionMask|BrainSegmentation\w*|CorticalThickness\w*|\d(Inverse)?Warp)|"
    r"[_.-](?i:(bet|brain)_(skull|overlay)|(inskull|outskull|outskin)_mesh|pve_\d|pveseg|"
    r"mixeltype|aseg|synthseg|(all_fast_)?(first|orig)segs?|lungmask|totalseg\w*)"
)
_ECHO = r"_e(?P<number>\d{1,2})[a-z]?"
# One coil's image, a slice that is not parallel to the others, or a trigger time.
_PART = r"_(c\d{1,2}|i\d+|t\d{3,})[a-z]?"
# dcm2niix adds a letter after the series number where two series would get one name.
_NAME_CLASH = r"(?P<rest>.+_.+_\d+)[a-z]"
# SPM's tissue maps and deformation fields, in front of the scan's name.
_SPM_PREFIX = re.compile(r"(m?w|r)?c[1-6]|i?y_")


@dataclass(frozen=True)
class Derivation:
    """What a file's name says about the scan that it was made from."""

    # That scan's name, which is the file's own unless it has a tool's prefix or suffix.
    original: str
    # Among the files of one scan, the one with the lowest rank is read.
    rank: int = 0
    echo: int = 1
    # False for a map or an overlay, which is read only if it is chosen.
    is_scan: bool = True


def derivation(stem: str, siblings: Collection[str] = ()) -> Derivation:
    """Take the tools' affixes off a name. `siblings` has the stems of the images in its folder."""
    if (prefix := _SPM_PREFIX.match(stem)) and stem[prefix.end() :] in siblings:
        return Derivation(derivation(stem[prefix.end() :], siblings).original, is_scan=False)
    rank, echo, is_scan = 0, 1, True
    while True:
        if found := _ending(stem, _MAP) or _series_ending(stem, _COMPONENT, siblings):
            is_scan = False
        elif found := _ending(stem, _CORRECTED):
            rank -= 1
        elif found := _ending(stem, _COPY):
            # More than any number of corrections, so that a crop never replaces the whole scan.
            rank += 10
        elif found := _series_ending(stem, _ECHO, siblings):
            echo = int(found["number"])
        elif (found := _ending(stem, _PART)) and found["rest"] in siblings:
            rank += 10
        elif (found := re.fullmatch(_NAME_CLASH, stem)) and found["rest"] in siblings:
            # Either file may be the right one, so they rank the same and the user must choose.
            pass
        else:
            return Derivation(stem, rank, echo, is_scan)
        stem = found["rest"]


def _ending(stem: str, pattern: str) -> re.Match[str] | None:
    return re.fullmatch(rf"(?P<rest>.+?)(?:{pattern})", stem)


def _series_ending(stem: str, pattern: str, siblings: Collection[str]) -> re.Match[str] | None:
    """Match a suffix only after a series' name: `P1_5_e2` is an echo, and `mouse_e2` is an id."""
    found = _ending(stem, pattern)
    rest = found["rest"] if found else ""
    return found if rest in siblings or re.search(r"\d", rest) or names.kind_of(rest) else None


def is_copy(stem: str) -> bool:
    """Whether a name ends as a cropped or stripped copy's does, or is only that, as `stripped`."""
    return _ending(f"scan_{stem}", _COPY) is not None


def is_organ_name(stem: str) -> bool:
    """Whether a name is only an organ's, as `liver` and `rib_left_4` are, and `liver_12` is not."""
    return _ORGAN_NAME.fullmatch(words_of(stem)) is not None


def is_organ_of(stem: str, scans: Collection[str]) -> bool:
    """Whether a name is one of the scans' with an organ's after it, as `P1_liver` is."""
    cuts = (found.start() for found in re.finditer(r"[\W_]", stem))
    return any(stem[:cut] in scans and is_organ_name(stem[cut:]) for cut in cuts)


def is_organ_folder(name: str, stems: Collection[str] = ()) -> bool:
    """Whether a folder holds a mask for each organ, by its name or by those of its images."""
    organs = [stem for stem in stems if is_organ_name(stem)]
    return bool(_ORGAN_FOLDER.fullmatch(words_of(name))) or 1 < len(organs) == len(stems)


def names_lesion(stem: str, tissues: Collection[str]) -> bool:
    """Whether a mask's name says that it is of a lesion, or of one of the protocol's tissues."""
    words = f" {words_of(stem)} "
    return bool(_LESION.search(words)) or any(
        f" {words_of(tissue)} " in words for tissue in tissues
    )


def names_anatomy(stem: str, case_names: Collection[str], siblings: Collection[str]) -> bool:
    """Whether a mask's name says that it is of normal anatomy, or a margin around a target.

    An organ does not count where the case's own names have it too, as in `liver_12_seg`.
    """
    text = words_of(stem)
    own = set(text.split()).difference(*(words_of(name).split() for name in case_names))
    # FSL's FAST calls its tissue classes _seg too, and writes their partial volumes beside them.
    from_fast = stem.endswith("_seg") and f"{stem.removesuffix('_seg')}_pve_0" in siblings
    organ = any(re.fullmatch(rf"({_ORGANS})(mask|seg)?", word) for word in own)
    return from_fast or organ or bool(_ANATOMY_TOOLS.search(text))
