"""One class for each command, with its defaults.

This module imports little, so that the command line can refuse a value quickly.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from annotated_types import Ge, Gt, Lt
from pydantic import ConfigDict, Field, Strict

from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.headers import fold
from radnet.cohort.split import Validation
from radnet.errors import InputError
from radnet.estimators.settings import (
    Balance,
    CnnSettings,
    Count,
    FlatStep,
    Folds,
    Harmonize,
    Off,
    Positive,
    Search,
    Threshold,
    Upstream,
)
from radnet.explain.settings import ExplainSettings
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.segmentation.settings import SegmenterSettings
from radnet.settings.data import DataSettings, InputSettings, LabelledInputSettings
from radnet.settings.fields import CohortSource, OneOrMany, UserPath, composed, option

_BY_NAME = Field(discriminator="name")
_GLIOMA_SUBTYPES = {
    "LGG mutant codeleted": {"grade": "LGG", "idh": "mutant", "codel": "codeleted"},
    "LGG mutant intact": {"grade": "LGG", "idh": "mutant", "codel": "intact"},
    "LGG wildtype": {"grade": "LGG", "idh": "wildtype", "codel": "intact"},
    "GBM mutant": {"grade": "GBM", "idh": "mutant", "codel": "intact"},
    "GBM wildtype": {"grade": "GBM", "idh": "wildtype", "codel": "intact"},
}


TASKS = ("classification", "regression", "survival")


def task_of(task: str | None, event: str | None) -> str:
    """The kind of study that these two settings make."""
    if task not in (None, *TASKS):
        raise InputError(f"task is {task!r}. Use regression, or give event= for survival.")
    if event is not None and task not in (None, "survival"):
        raise InputError(f"event={event} makes this a survival study. Take out task={task}.")
    if event is None and task == "survival":
        raise InputError("task=survival needs the column that says who had the event: event=dead.")
    return task or ("classification" if event is None else "survival")


def unless_off[T](settings: T | Off) -> T | None:
    return None if isinstance(settings, Off) else settings


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What every command takes."""

    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)

    # From Python the default is None, which writes nothing.
    out: UserPath | None = composed("runs/${now:%Y-%m-%d_%H-%M-%S}")
    overwrite: bool = False
    seed: Annotated[int, Ge(0)] = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    # A count, "auto" for one on each core, or a Dask scheduler's address or file.
    workers: Annotated[int, Ge(1)] | Annotated[str, Strict()] = "auto"
    # A folder, "auto" for the user's cache folder, or "none".
    cache: str | None = "auto"
    # Not settings: those that the user gave, as text, and all of them as run.json records them.
    typed: dict[str, str] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def inputs(self) -> list[Path]:
        """The files and folders that the settings name."""
        return [path for path in vars(self).values() if isinstance(path, Path) and path != self.out]


@dataclass(frozen=True, kw_only=True)
class ImageSettings(RunSettings):
    """What the commands take that can read images."""

    # True writes each case's channels, registered and stripped, on the grid of its mask.
    save_images: bool = False


@dataclass(frozen=True, kw_only=True)
class CohortSettings(ImageSettings):
    """How a cohort is read, segmented and measured."""

    data: DataSettings = option("demo", DataSettings)
    segmenter: SegmenterSettings = option("auto")
    features: FeatureSettings = option("default")
    deep: Annotated[CnnSettings | PretrainedSettings | Off, _BY_NAME] = option("cnn")
    budget: dict[str, Any] = option("default")

    def protocol(self) -> Protocol | None:
        """A parameter file alone decides how the user's own voxels are resampled and scaled."""
        protocol = self.data.protocol()
        if protocol and self.features.params:
            return replace(protocol, own_grid=True, normalise=False)
        return protocol

    @property
    def source(self) -> Path | pd.DataFrame | None:
        """The user's cases: `input` where the command has one, or else `data.table`."""
        given = getattr(self, "input", None)
        return self.data.table if given is None else given

    def inputs(self) -> list[Path]:
        named = [self.data.table, self.features.params, getattr(self.segmenter, "path", None)]
        named += [self.data.brain and self.data.brain.atlas, getattr(self.deep, "encoder", None)]
        paths = [Path(path).expanduser() for path in named if isinstance(path, str | Path)]
        return super().inputs() + paths

    @property
    def cnn(self) -> CnnSettings | None:
        return self.deep if isinstance(self.deep, CnnSettings) else None

    def pretrained(self) -> PretrainedSettings | None:
        return self.deep.resolved() if isinstance(self.deep, PretrainedSettings) else None


@dataclass(frozen=True)
class Link:
    """What one target of a chain does differently."""

    model: str | None = None
    select: OneOrMany[str] | None = None
    only: OneOrMany[str] | None = None
    without: OneOrMany[str] = ()
    filter: str | None = None


@dataclass(frozen=True, kw_only=True)
class ChainSettings:
    upstream: Upstream = "predicted"
    # Subtype to the class of each target. It is predicted when a study has all of these.
    subtypes: dict[str, dict[str, str]] | None = composed(_GLIOMA_SUBTYPES)


@dataclass(frozen=True)
class Incremental:
    name: Literal["default"]
    parts: OneOrMany[
        Literal[
            "clinical",
            "size",
            "clinical_size",
            "ith",
            "no_ith",
            "channels",
            "imaging",
            "delta",
            "rings",
            "habitats",
        ]
    ]
    columns: OneOrMany[str]
    model: FlatStep
    # In its place, for the other tasks.
    model_for: dict[str, FlatStep]
    refit_primary: bool


@dataclass(frozen=True)
class Reproducibility:
    name: Literal["default"]
    cases: Count
    perturbations: Count
    shift_mm: Positive


@dataclass(frozen=True, kw_only=True)
class FigureSettings:
    # False leaves out the report's plots and pictures, and the pages that show only a mask.
    figures: bool = True


@dataclass(frozen=True, kw_only=True)
class ReportSettings(FigureSettings):
    # A column, or a number and a cut. "?" skips one that is absent.
    subgroups: OneOrMany[str] = ("sex?", "age>60?", "site?")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(ReportSettings, CohortSettings):
    # The outcome column, or several for a chain.
    target: OneOrMany[str | None] = composed("${data.target}")
    # Unless given, the positive class is the finding, the larger number or the rarer class.
    positive: OneOrMany[str] = composed("${data.positive}")
    # "regression" makes the target a number. None is classes or, with an event, survival.
    task: str | None = None
    # The column that says who had the event. With it, the target is a time.
    event: str | None = None
    # The cells of that column that mean an event, where their meaning is not plain.
    event_value: OneOrMany[str] = ()
    # The times at which survival is predicted. Empty takes three among the training events.
    horizons: OneOrMany[Positive] = ()
    groups: dict[Literal["only", "without"], OneOrMany[str]] = composed({"only": [], "without": []})
    harmonize: Harmonize = option("none")
    select: dict[str, dict[str, Any]] = option("none", {})
    # True lets selection drop clinical columns.
    select_clinical: bool = False
    balance: Balance = option("none")
    model: dict[str, Any] = option("auto")
    # Other classifiers to fit on the same folds.
    baselines: OneOrMany[str] = ()
    # Every file of conf/model/ and conf/select/, for those that baselines, members or links name.
    models: dict[str, dict[str, Any]]
    selectors: dict[str, dict[str, Any]]
    search: Search = option("none")
    calibration: Literal["none", "sigmoid"] = "none"
    threshold: Threshold = 0.5
    # For searches, elimination, stacking, calibration, thresholds and chains.
    inner_folds: Folds = 5
    inner_repeats: Count = 1
    links: dict[str, Link] = composed({})
    chain: ChainSettings = composed(ChainSettings)
    validation: Validation = option("holdout")
    incremental: Annotated[Incremental | Off, _BY_NAME] = option("default")
    reproducibility: Annotated[Reproducibility | Off, _BY_NAME] = option("default")
    explain: Annotated[ExplainSettings | Off, _BY_NAME] = option("default")
    # What the model's users must know. It is in the model card, and on each patient's page.
    note: str | None = None
    # True first prints how long the classifiers will take.
    estimate: bool = composed("${by_budget:false,false,true}")

    @property
    def targets(self) -> tuple[str, ...]:
        names = tuple(name for name in self.target if name)
        if not names or len({fold(name) for name in names}) < len(names):
            raise InputError("Name the outcome column once, as in target=grade or target=[a,b].")
        if len(names) > 1 and self.kind != "classification":
            raise InputError(f"A chain of targets is for classes. For {self.kind}, name one.")
        return names

    @property
    def kind(self) -> str:
        return task_of(self.task, self.event)


@dataclass(frozen=True, kw_only=True)
class CheckSettings(TrainSettings):
    # In place of data.table: a table, or a folder of patients to write cohort.csv for.
    input: CohortSource | None = None


@dataclass(frozen=True, kw_only=True)
class CheckpointSettings(ImageSettings):
    """What the commands take that can apply a saved model."""

    # A run's model/ folder, or the name of a shipped model.
    checkpoint: UserPath | None = None
    # A table, one patient's folder, or a folder of those.
    input: CohortSource | None = None
    # True also writes each mask of a DICOM case as a DICOM SEG, with its identifiers.
    dicom_seg: bool = False
    # For a whole CT with no point: a row for its index lesion, or one for each lesion.
    lesions: Literal["index", "all"] = "index"


@dataclass(frozen=True, kw_only=True)
class ExtractSettings(FigureSettings, CohortSettings, CheckpointSettings):
    """Those of `extract` and `segment`."""


@dataclass(frozen=True, kw_only=True)
class PredictSettings(CheckpointSettings):
    data: InputSettings = composed(InputSettings)
    # False segments every case, even where the table gives a mask.
    use_masks: bool = True
    # How often the prediction set holds the true class, or the interval the true number.
    coverage: Annotated[float, Gt(0), Lt(1)] = 0.9
    # The times at which survival is predicted. Empty takes those of training.
    horizons: OneOrMany[Positive] = ()
    explain: Annotated[ExplainSettings | Off, _BY_NAME] = option("default")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(ReportSettings, PredictSettings):
    data: LabelledInputSettings = composed(LabelledInputSettings)
    # The table's outcome columns, in the model's order. Empty takes the names of training.
    target: OneOrMany[str] = ()
    # For survival, the event's column and the cells that mean an event, as in training.
    event: str | None = None
    event_value: OneOrMany[str] = ()
    # As in training, the table's masks only score the segmenter's.
    use_masks: bool = False
    explain: Annotated[ExplainSettings | Off, _BY_NAME] = option("none")


@dataclass(frozen=True, kw_only=True)
class SummarizeSettings(RunSettings):
    # The `out` of a multirun.
    sweep: UserPath | None = None
    out: UserPath = composed("${sweep}/summary")
