"""Which of two classes is the positive one, when the user does not say."""

import re
from collections.abc import Mapping

from radnet.cohort.headers import compact, fold, words

_POSITIVE = {
    *("yes", "y", "true", "positive", "pos", "present", "case", "patient", "event", "abnormal"),
    *("high", "higher", "hgg", "gbm", "glioblastoma", "severe", "advanced", "late", "aggressive"),
    *("malignant", "malignancy", "cancer", "carcinoma", "tumour", "tumor", "invasive", "disease"),
    *("diseased", "mutant", "mutated", "mutation", "mut", "mt", "codeleted", "codeletion"),
    *("codel", "deleted", "deletion", "loss", "lost", "methylated", "amplified", "altered", "msi"),
    *("dead", "death", "deceased", "died", "recurrence", "recurrent", "recurred", "relapse"),
    *("relapsed", "progression", "progressed", "progressive", "progressor", "metastasis"),
    *("metastases", "metastatic", "responder", "responders", "response", "pcr", "significant"),
    *("ja", "oui", "si", "maligne", "malin", "maligno"),
}
_NEGATIVE = {
    *("no", "n", "false", "negative", "neg", "absent", "control", "controls", "healthy", "normal"),
    *("low", "lower", "lgg", "mild", "early", "indolent", "benign", "wildtype", "wild", "wt"),
    *("intact", "retained", "mss", "alive", "living", "survived", "censored", "stable"),
    *("non", "not", "without", "free", "none", "nein", "benigne", "b\xe9nin", "benigno"),
}
_NEGATIONS = ("non", "no", "not", "un", "in", "pseudo")
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBER = r"(?:(?<![\w.,])-)?\d+(?:[.,]\d+)?"


def positive_class(counts: Mapping[str, int]) -> str:
    """The finding that a clinician looks for, else the larger number, else the rarer class."""
    first, second = sorted(counts, key=fold)
    for measure in (_meaning, _magnitude):
        ours, theirs = measure(first, second), measure(second, first)
        if ours != theirs:
            return first if ours > theirs else second
    return first if counts[first] < counts[second] else second


def natural_order(name: str) -> list[tuple[float, str]]:
    """A sorting key that puts 9 before 10."""
    parts = re.findall(rf"({_NUMBER})|(.)", fold(name))
    return [(_as_float(number), "") if number else (float("inf"), text) for number, text in parts]


def _meaning(name: str, other: str) -> list[float]:
    """1 for a finding and -1 for its absence, by the words that the other class lacks."""
    own = set(words(name)) - set(words(other))
    denies = any(compact(name) == prefix + compact(other) for prefix in _NEGATIONS)
    denies |= any(word.removeprefix(no) in _POSITIVE - {word} for word in own for no in _NEGATIONS)
    if denies or own & _NEGATIVE or re.search(r"-\)?$", name):
        return [-1]
    return [1] if own & _POSITIVE or re.search(r"\+\)?$", name) else [0]


def _magnitude(name: str, other: str) -> list[float]:
    """Empty unless both are numbers, with or without the same words: G2 and G3, <60 and >=60."""
    (numbers, label), (others, other_label) = _numbers(name), _numbers(other)
    if not numbers or not others or label != other_label:
        return []
    return [numbers[0], bool(re.search("[>\u2265]", name)) - bool(re.search("[<\u2264]", name))]


def _numbers(name: str) -> tuple[list[float], set[str]]:
    numbers = [_as_float(text) for text in re.findall(_NUMBER, name)]
    numbers += [_ROMAN[word] for word in words(name) if word in _ROMAN]
    return numbers, {word for word in words(name) if word.isalpha() and word not in _ROMAN}


def _as_float(text: str) -> float:
    return float(text.replace(",", "."))
