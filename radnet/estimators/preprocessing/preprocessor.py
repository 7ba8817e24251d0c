"""From cases to a matrix: feature groups, encoding and harmonisation."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from radnet.arrays import FloatArray
from radnet.estimators.preprocessing.combat import Combat
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.estimators.settings import CombatSettings, ModelSettings
from radnet.features.table import FeatureTable
from radnet.files import read_json, write_json


@dataclass(frozen=True)
class Preprocessor:
    encoder: Encoder
    covariates: Encoder
    harmonised: tuple[str, ...] = ()
    combat: Combat | None = None

    @classmethod
    def fit(cls, samples: FeatureTable, model: ModelSettings) -> "Preprocessor":
        table, settings = samples.table, model.harmonize
        encoder = Encoder.fit(table[kept_columns(samples.columns, model.groups)])
        if not isinstance(settings, CombatSettings):
            return cls(encoder, Encoder({}, {}))
        covariates = Encoder.fit(table[list(settings.covariates)])
        # A flag has no scale to correct.
        counts = table[list(encoder.numbers)].nunique()
        names = tuple(counts.index[counts > 2].difference(model.layout.clinical, sort=False))
        values = encoder.keep(set(names)).transform(table)
        combat = Combat.fit(
            values, covariates.transform(table), samples.sites, samples.patients, settings
        )
        return cls(encoder, covariates, names, combat)

    def transform(self, samples: FeatureTable) -> FloatArray:
        matrix = self.encoder.transform(samples.table)
        if self.combat is not None:
            columns = np.isin(self.encoder.sources, self.harmonised)
            covariates = self.covariates.transform(samples.table)
            matrix[:, columns] = self.combat.transform(
                matrix[:, columns], covariates, samples.sites
            )
        return matrix

    @property
    def needed(self) -> set[str]:
        """The predictors that a case must have."""
        return {*self.encoder.sources, *self.covariates.sources}

    def keep(self, names: Collection[str]) -> "Preprocessor":
        kept = np.array([name in names for name in self.harmonised], dtype=bool)
        harmonised = tuple(name for name in self.harmonised if name in names)
        combat = self.combat and self.combat.keep(kept)
        return Preprocessor(self.encoder.keep(names), self.covariates, harmonised, combat)

    def save(self, folder: Path) -> None:
        content = asdict(self)
        if combat := content.pop("combat"):
            np.savez(folder / "combat.npz", **combat)
        write_json(folder / "preprocessor.json", content)

    @classmethod
    def load(cls, folder: Path) -> "Preprocessor":
        content = read_json(folder / "preprocessor.json")
        encoder, covariates = (
            TypeAdapter(Encoder).validate_python(content[part])
            for part in ("encoder", "covariates")
        )
        combat = None
        if (folder / "combat.npz").exists():
            with np.load(folder / "combat.npz") as arrays:
                combat = Combat(**{**arrays, "sites": tuple(arrays["sites"].tolist())})
        return cls(encoder, covariates, tuple(content["harmonised"]), combat)
