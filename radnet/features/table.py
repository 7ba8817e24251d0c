"""The table that a classifier takes, with each column's structure as data."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from radnet.arrays import FloatArray, IntArray

_CLASSES = "shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm"
_RADIOMIC = re.compile(rf"(([a-z]+)[^_]*)_({_CLASSES})_(\w+)")
_IMAGE_FEATURE = re.compile(r"([a-z]\w*)\.([a-z]\w*)\.(.+)")
_AGE = re.compile(r"(patient[ _]?)?age([ _(].*)?", re.IGNORECASE)
# The measure of the flag that says whether a case has a subregion.
PRESENT = "present"
ITH_SCORE = "ith_score"
DELTA = "delta"
RINGS, HABITATS = "rings", "habitats"
_RING = re.compile(r"ring(\d+(_\d+)?)")
_HABITAT = re.compile(r"habitat(s|\d+)")


@dataclass(frozen=True)
class Feature:
    """One column. `t1c.wt.wavelet-LLH_glszm_ZoneVariance` has every field."""

    name: str
    # radiomics, shape, ith, deep, rings, habitats, clinical, chain, or a user's extractor.
    branch: str
    channel: str | None = None
    region: str | None = None
    measure: str | None = None
    # PyRadiomics' feature class, filter and filtered image: glszm, wavelet and wavelet-LLH.
    family: str | None = None
    filter: str | None = None
    image: str | None = None
    # Whether it is the change over time in the feature that the other fields describe.
    delta: bool = False
    # Of a ring.
    width_mm: float | None = None
    # The two habitats of an entry in the interaction matrix, where 0 is outside the lesion.
    between: tuple[int, int] | None = None
    # Of a habitat, the channels that its mask is made from.
    needs: tuple[str, ...] = ()
    # Of a ring or habitat, whether it describes the mask and none of the image's values.
    mask_only: bool = False

    def change(self) -> "Feature":
        return replace(self, name=f"{DELTA}.{self.name}", delta=True)

    @property
    def is_age(self) -> bool:
        return self.measure == "age"

    @property
    def groups(self) -> dict[str, str]:
        """Its group of each kind. Shape stands under a channel, but comes from the mask alone."""
        kinds: tuple[str, ...] = ("channel", "region", "filter", "family")
        if self.branch == "shape":
            kinds = ("region",)
        elif self.mask_only:
            kinds = ("region", "family")
        groups = {kind: group for kind in ("branch", *kinds) if (group := getattr(self, kind))}
        return groups | ({"time": DELTA} if self.delta else {})


# The CNN's columns are explained as this one feature.
CNN = Feature("deep.cnn", "deep")


def parse_features(columns: Iterable[str], clinical: Collection[str]) -> dict[str, Feature]:
    """The structure of a user's columns. This is the only place where a name is parsed."""
    return {
        name: Feature(name, "clinical") if name in clinical else _by_region(_parse(name))
        for name in columns
    }


def _by_region(feature: Feature) -> Feature:
    """A ring's or a habitat's feature, in the branch that it had where it was measured."""
    region = feature.region or ""
    ring = _RING.fullmatch(region)
    width = float(ring[1].replace("_", ".")) if ring else None
    if (branch := derived_branch(region)) is None:
        return feature
    return replace(feature, branch=branch, width_mm=width, mask_only=not feature.filter)


def derived_branch(region: str) -> str | None:
    """The branch of a region that is named as a ring or a habitat is."""
    return RINGS if _RING.fullmatch(region) else HABITATS if _HABITAT.fullmatch(region) else None


def _parse(name: str) -> Feature:
    if name.startswith(f"{DELTA}."):
        return _parse(name.removeprefix(f"{DELTA}.")).change()
    if _AGE.fullmatch(name):
        return Feature(name, "radiomics", measure="age")
    if name.startswith("deep."):
        return Feature(name, "deep")
    parts = _IMAGE_FEATURE.fullmatch(name)
    channel, region, rest = parts.groups() if parts else (None, None, name)
    if radiomic := _RADIOMIC.fullmatch(rest):
        image, kind, family, measure = radiomic.groups()
        if family.startswith("shape"):
            return Feature(name, "shape", channel, region, measure, family, None, image)
        return Feature(name, "radiomics", channel, region, measure, family, kind, image)
    if rest.startswith("deep_"):
        return Feature(name, "deep", channel, region, rest)
    branch = {PRESENT: "shape", ITH_SCORE: "ith"}.get(rest, "radiomics")
    # Other tools put a prefix of their own before PyRadiomics' names.
    return Feature(name, branch, channel, region, rest.rpartition("_shape_")[2])


@dataclass(frozen=True)
class FeatureTable:
    """One row for each case. There is no outcome in it, and patient and site are no predictors."""

    table: pd.DataFrame
    # By name. It may describe more columns than the table has.
    features: Mapping[str, Feature]
    patients: pd.Series
    sites: pd.Series
    crops: FloatArray | None = None

    @classmethod
    def of(cls, data: "FeatureTable | pd.DataFrame", clinical: Collection[str]) -> "FeatureTable":
        """A DataFrame, as scikit-learn's tools pass it, carries `patient_id` and `site` along."""
        if isinstance(data, FeatureTable):
            return data
        patients = data.get("patient_id", pd.Series(range(len(data)), data.index))
        sites = data.get("site", pd.Series(None, data.index, dtype=object))
        table = data.drop(columns=["patient_id", "site"], errors="ignore")
        return cls(table, parse_features(table, clinical), patients, sites)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def ids(self) -> pd.Index:
        return self.table.index

    @property
    def columns(self) -> list[Feature]:
        return [self.features[name] for name in self.table.columns.tolist()]

    def take(self, rows: IntArray) -> "FeatureTable":
        return replace(
            self,
            table=self.table.iloc[rows],
            patients=self.patients.iloc[rows],
            sites=self.sites.iloc[rows],
            crops=None if self.crops is None else self.crops[rows],
        )

    def subset(self, ids: pd.Index) -> "FeatureTable":
        return self.take(self.ids.get_indexer(ids))

    def with_columns(self, columns: pd.DataFrame, branch: str) -> "FeatureTable":
        added = {name: Feature(name, branch) for name in columns}
        return replace(self, table=self.table.join(columns), features={**self.features, **added})
