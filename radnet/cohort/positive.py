"""Which of two classes is the positive one, when the user does not say."""

import re
from collections.abc import Mapping
from itertools import takewhile

from radnet.cohort.reading.headers import compact, fold, words

_POSITIVE = {
    *("yes", "y", "true", "positive", "pos", "present", "case", "patient", "event", "abnormal"),
    *("high", "higher", "hgg", "gbm", "glioblastoma", "severe", "advanced", "late", "aggressive"),
    *("malignant", "malignancy", "cancer", "carcinoma", "tumour", "tumor", "invasive", "disease"),
    *("diseased", "mutant", "mutated", "mutation", "mut", "mt", "codeleted", "codeletion"),
    *("codel", "deleted", "deletion", "loss", "lost", "methylated", "amplified", "altered", "msi"),
    *("dead", "death", "deceased", "died", "recurrence", "recurrent", "recurred", "relapse"),
    *("relapsed", "progression", "progressed", "progressive", "progressor", "metastasis"),
    *("metastases", "metastatic", "responder", "responders", "response", "pcr", "significant"),
    *("positiv", "wahr", "dod", "dmmr", "mibc", "over", "above", "ja", "oui", "si", "maligne"),
    *("malin", "maligno"),
}
_NEGATIVE = {
    *("n", "false", "negative", "neg", "absent", "control", "controls", "healthy", "normal"),
    *("low", "lower", "lgg", "mild", "early", "indolent", "benign", "wildtype", "wild", "wt"),
    *("intact", "retained", "mss", "alive", "living", "survived", "censored", "stable"),
    *("survivor", "survivors", "favorable", "favourable", "controlled", "ned", "pmmr", "nmibc"),
    *("under", "below", "negativ", "falsch", "nein", "benigne", "b\xe9nin", "benigno"),
}
# One-letter classes, the positive first: malignant and benign, true and false, high and low.
_LETTERS = {("m", "b"), ("t", "f"), ("h", "l")}
_DENIALS = {"no", "non", "not", "without", "free", "none"}
_NEGATIONS = ("non", "no", "not", "un", "in", "pseudo")
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBER = r"(?:(?<![\w.,])-)?\d+(?:[.,]\d+)?"


def positive_class(counts: Mapping[str, int]) -> str:
    """The finding that a clinician looks for, else the larger number, else the rarer class."""
    first, second = sorted(counts, key=fold)
    for measure in (_polarity, _magnitude):
        ours, theirs = measure(first, second), measure(second, first)
        if ours != theirs:
            return first if ours > theirs else second
    return first if counts[first] < counts[second] else second


def natural_order(name: str) -> list[tuple[float, str]]:
    """A sorting key that puts 9 before 10."""
    parts = re.findall(rf"({_NUMBER})|(.)", fold(name))
    return [(_as_float(number), "") if number else (float("inf"), text) for number, text in parts]


def _polarity(name: str, other: str) -> list[float]:
    """Positive for a finding and negative for its absence, from the words that `other` lacks."""
    ours, theirs = compact(name), compact(other)
    # As in IDHmut and IDHwt, the words need not be separated.
    shared = len(list(takewhile(bool, map(str.__eq__, ours, theirs))))
    own = set(words(fold(name))) - set(words(fold(other)))
    own |= {ours[shared:]} if len(ours) > shared + 1 else set()
    stems = {word.removeprefix(no) for word in own for no in _NEGATIONS} - own
    if any(ours == prefix + theirs for prefix in _NEGATIONS):
        return [2 if theirs in _NEGATIVE else -2]
    if own & _DENIALS or stems & _POSITIVE:
        return [2 if own & _NEGATIVE and not own & _POSITIVE else -2]
    if own & _NEGATIVE or re.search(r"-\)?$", name):
        return [-1]
    is_finding = own & _POSITIVE or (ours[shared:], theirs[shared:]) in _LETTERS
    return [1] if is_finding or re.search(r"\+\)?$", name) else [0]


def _magnitude(name: str, other: str) -> list[float]:
    """A sort key where the names differ only in a number, as G2 and G3 or <60 and >=60 do."""
    (numbers, label), (others, other_label) = _numbers(name), _numbers(other)
    if not numbers or not others or label != other_label:
        return []
    return [numbers[0], bool(re.search("[>\u2265]", name)) - bool(re.search("[<\u2264]", name))]


def _numbers(name: str) -> tuple[list[float], set[str]]:
    numbers = [_as_float(text) for text in re.findall(_NUMBER, name)]
    # Without the letter of a stage such as IIIB or T2a.
    parts = words(re.sub(r"(\b[iv]+|\d)[a-c]\b", r"\1", fold(name)))
    numbers += [_ROMAN[word] for word in parts if word in _ROMAN]
    return numbers, {word for word in parts if word.isalpha() and word not in _ROMAN}


def _as_float(text: str) -> float:
    return float(text.replace(",", "."))
