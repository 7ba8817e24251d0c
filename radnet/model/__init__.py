"""A trained model: what it predicts with, how it is stored, and the results that it gives."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from radnet.cohort.outcome import Survival
from radnet.cohort.pairs import Delta
from radnet.cohort.protocol import Protocol
from radnet.errors import InputError, StudyWarning
from radnet.estimators.chain import Chain
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.model.training_summary import TrainingSummary
from radnet.segmentation import Segmenter

if TYPE_CHECKING:
    from radnet.model.results import Results


@dataclass(frozen=True)
class ModelInputs:
    """What a model expects of a case, and how it measures one."""

    synthetic: bool
    # Columns that the table must have, and whether each is numeric.
    predictors: dict[str, bool]
    sites: tuple[str, ...]
    protocol: Protocol | None
    features: FeatureSettings | None
    pretrained: PretrainedSettings | None
    # The headers that data.id and data.patient gave in training.
    id_header: str | None = None
    patient_header: str | None = None
    delta: Delta | None = None


@dataclass(frozen=True, repr=False)
class Model:
    """All that prediction needs. It comes from `Results.model` or `load_model`."""

    inputs: ModelInputs
    # None where the model was trained on manual masks or on a table.
    segmenter: Segmenter | None
    chain: Chain
    # What a user of its predictions must be told.
    warnings: tuple[StudyWarning, ...]
    training: TrainingSummary
    # A new segmenter's weights are in the cache, so a temporary one must last as long as this.
    cache: object = field(default=None, compare=False)

    def predict(self, cohort: str | Path | pd.DataFrame, **settings: Any) -> pd.DataFrame:
        """Predict for new cases.

        Parameters
        ----------
        cohort : path or DataFrame
            A table, one patient's folder, or a folder of those.
        **settings
            Those of `radnet predict`, such as `use_masks=False` or `data__id="MRN"`. `workers` is 1
            unless given. With `out`, the masks, explanations and pages are written there too.

        Returns
        -------
        DataFrame
            The rows of predictions.csv. A case that failed has no prediction, and its `status`
            and `message` say why.

        Examples
        --------
        >>> model = radnet.load_model("runs/a/model")
        >>> model.predict("features.csv")[["predicted_grade", "status"]].shape
        (120, 2)
        """
        from radnet.model.prediction import predict

        typed = self._settings("predict", cohort, {"workers": 1} | settings)
        return predict(typed, self).returned().predictions

    def evaluate(self, cohort: str | Path | pd.DataFrame, **settings: Any) -> "Results":
        """Validate the model on a cohort with known outcomes. Nothing is fitted again.

        Parameters
        ----------
        cohort : path or DataFrame
            A table with the model's inputs and its outcome.
        **settings
            Those of `radnet evaluate`, such as `target="who_grade"` or `subgroups=["scanner"]`.

        Returns
        -------
        Results
            Cases that the model was trained on are scored apart, as the split `training`.

        Examples
        --------
        >>> results = radnet.load_model("runs/a/model").evaluate("other_hospital.csv")
        >>> results.metrics.query("metric == 'auc'")["split"].tolist()
        ['test']
        """
        from radnet.model.evaluation import evaluate

        return evaluate(self._settings("evaluate", cohort, settings), self).returned()

    def save(self, folder: str | Path) -> None:
        """Write the model alone, to a folder that does not exist yet."""
        from radnet.model.storage import write_model

        if (folder := Path(folder).expanduser()).exists():
            raise InputError(f"{folder} exists. Choose another folder.")
        write_model(self, folder)

    @classmethod
    def load(cls, folder: str | Path, trusted: Sequence[type | str] = ()) -> "Model":
        from radnet.model.storage import read_model

        several = [trusted] if isinstance(trusted, str | type) else trusted
        return read_model(Path(folder).expanduser(), several)

    def choosing(self, choose: Mapping[str, str]) -> "Model":
        """With other choices of series or structure, which differ from hospital to hospital."""
        protocol = self.inputs.protocol
        if unknown := choose.keys() - ({*protocol.channels, "mask"} if protocol else set()):
            raise InputError(f"data.choose names {min(unknown)}, which is no image of this model.")
        if protocol is None:
            return self
        protocol = replace(protocol, choose={**protocol.choose, **choose})
        return replace(self, inputs=replace(self.inputs, protocol=protocol))

    def at(self, horizons: Sequence[float]) -> "Model":
        """A survival model that predicts for other times."""
        links = {target: copy.copy(link) for target, link in self.chain.links.items()}
        for link in links.values():
            outcome = link.settings.outcome
            assert isinstance(outcome, Survival)
            link.settings = replace(link.settings, outcome=outcome.at(horizons))
        return replace(self, chain=replace(self.chain, links=links))

    def __repr__(self) -> str:
        return f"<Model {self.chain.name} of {', '.join(map(str, self.chain.outcomes))}>"

    def _settings(self, command: str, cohort: Any, keywords: Mapping[str, Any]) -> Any:
        from radnet.settings.keywords import from_keywords

        return from_keywords(command, keywords, input=cohort, checkpoint="<Model>")


def load_model(folder: str | Path, trusted: Sequence[type | str] = ()) -> Model:
    """Open a saved model, and warn of what its users must know.

    Parameters
    ----------
    folder : path
        A run's `model/` folder, or the run's own.
    trusted : sequence of classes or of their dotted names
        For a model of your own estimator, the classes in it that are not scikit-learn's.

    Returns
    -------
    Model

    Examples
    --------
    >>> radnet.load_model("runs/a/model")
    <Model logistic of grade (LGG, HGG; HGG is positive)>
    """
    model = Model.load(folder, trusted)
    for warning in model.warnings:
        warnings.warn(warning.message, stacklevel=2)
    return model
