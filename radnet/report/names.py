"""Features' names as a reader would say them."""

import re
from collections.abc import Mapping

from radnet.features.table import Feature

_WORDS = {
    "t1": "T1",
    "t1c": "T1c",
    "t2": "T2",
    "flair": "FLAIR",
    "ct": "CT",
    "pet": "PET",
    "wt": "whole tumour",
    "tc": "tumour core",
    "et": "enhancing tumour",
    "ncr": "necrosis",
    "ed": "oedema",
    "ith": "ITH",
    "ith_score": "ITH score",
    "deep.cnn": "CNN on the lesion",
    "volume_ml": "volume in ml",
    **{
        f"msi_{name}": f"MSI {name}"
        for name in ("contrast", "homogeneity", "correlation", "energy")
    },
    **{f"habitat{number}": f"habitat {number}" for number in range(1, 21)},
    "ZoneVariance": "zone size variance",
    "RunVariance": "run length variance",
    "10Percentile": "10th percentile",
    "90Percentile": "90th percentile",
    **{name: name.upper() for name in ("MCC", "Id", "Idm", "Idn", "Idmn", "Imc1", "Imc2")},
}
# Names that several of the texture classes have.
_SHARED = re.compile("GrayLevel(NonUniformity|Variance)|Contrast|^M?I[dm]|MCC")


def word(text: str) -> str:
    return _WORDS.get(text, text)


def feature_name(name: str, features: Mapping[str, Feature]) -> str:
    """`t1c.tc.original_glszm_ZoneVariance` is "T1c, tumour core: zone size variance"."""
    if (feature := features.get(name)) is None:
        return name
    text = word(feature.measure if feature.measure and feature.region else name)
    if feature.family and (measure := feature.measure):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=D)(?=[A-Z])", " ", measure).lower()
        text = _WORDS.get(measure, re.sub(r"(\d)d\b", r"\1D", spaced))
        details = [feature.family.upper()] * bool(_SHARED.search(measure))
        details += ["2D"] * (feature.family == "shape2D")
        details += [str(feature.image)] * (feature.image != "original")
        text += f" ({', '.join(details)})" if details else ""
    elif feature.between:
        text = _contact_name(feature)
    if feature.delta and (feature.region or feature.family):
        text = f"change in {text}"
    region = f"{feature.width_mm:g} mm ring" if feature.width_mm else feature.region
    where = ", ".join(word(part) for part in (feature.groups.get("channel"), region) if part)
    return f"{where[0].upper()}{where[1:]}: {text}" if where else text


def _contact_name(feature: Feature) -> str:
    """Of an entry in the habitats' interaction matrix."""
    assert feature.between and feature.measure
    first, second = feature.between
    text = f"border of {second} with {first or 'the outside'}"
    text = f"interior of {first}" if first == second else text
    return f"{text}, as a share" if feature.measure.endswith("share") else text
