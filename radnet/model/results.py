"""What a run has found, and writing it to a folder."""

import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from radnet.cohort.protocol import Protocol
from radnet.cohort.table import Cohort
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.execution import outputs
from radnet.execution.runner import Runner
from radnet.files import file_stem, write_csv
from radnet.pipeline.cohorts import MEASURING
from radnet.pipeline.dicom import write_segs
from radnet.pipeline.images import write_images
from radnet.pipeline.masks import SEGMENTING, CohortMasks, mask_name
from radnet.pipeline.measurement import Measurements
from radnet.report.text import SYNTHETIC, readable, with_interval
from radnet.settings.commands import RunSettings
from radnet.text import aligned, first_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from radnet.model import Model
    from radnet.model.pages import PredictedCases
    from radnet.report.data import ReportData
    from radnet.report.gallery import SegmentedCohort

# The others go into tables/.
_MAIN_TABLES = (
    "cases",
    "features",
    "predictions",
    "metrics",
    "attributions",
    "stability",
    "lesions",
)
_MAIN_TABLES_OF_CHECK = ("check", "cohort")


def _table(name: str) -> property:
    return property(lambda self: self.tables.get(name, pd.DataFrame()), doc=f"{name}.csv")


@dataclass(kw_only=True, repr=False, eq=False)
class Results:
    """What `train` or `Model.evaluate` found. Nothing is written until `save`.

    Attributes
    ----------
    metrics, predictions, features, attributions, stability, cases, lesions : DataFrame
        As the CSV files of those names. One that the run did not make is empty.
    tables : dict of DataFrame
        Those, and every table of `tables/`.
    model : Model
    warnings : list of StudyWarning
        Each has a `kind`, a `message` and perhaps a `target`.

    Examples
    --------
    >>> results = radnet.train("features.csv", target="grade", model="logistic", explain="none")
    >>> sorted(set(results.metrics["split"]))
    ['cv', 'test']
    """

    tables: dict[str, pd.DataFrame]
    warnings: list[StudyWarning]
    synthetic: bool
    settings: RunSettings
    runner: Runner
    # The files that the cases were read from, which saving must not replace.
    sources: Sequence[Path]
    model: "Model | None" = None
    report: "ReportData | None" = None
    pages: "PredictedCases | None" = None
    cohort: Cohort | None = None
    protocol: Protocol | None = None
    masks: CohortMasks = field(default_factory=CohortMasks)
    measured: Mapping[str, Measurements] = field(default_factory=dict)
    # Further files and folders, each with the function that writes it.
    files: dict[str, Callable[[Path], object]] = field(default_factory=dict)
    # The one to open first.
    main_file: str = ""
    # What would stop training, as `check` finds it.
    errors: Sequence[str] = ()

    metrics, predictions, features = map(_table, ("metrics", "predictions", "features"))
    attributions, stability, cases = map(_table, ("attributions", "stability", "cases"))
    lesions = _table("lesions")

    def __post_init__(self) -> None:
        if self.model is not None:
            self.protocol = self.model.inputs.protocol
        if self.masks.searched or self.runner.no_lesion:
            self.tables["lesions"] = self.masks.lesions

    def plot(self, name: str, target: str | None = None) -> "Figure":
        """One of the report's figures.

        Parameters
        ----------
        name : str
            Such as `roc`, `calibration`, `decision_curves`, `confusion`, `importance` or
            `beeswarm`; for survival `kaplan_meier`, for regression `scatter`; also
            `stability`, `roc_cohorts`, `roc_models`, `flow`, `nomogram` and `lasso_path`; or
            any file's name in `figures/`.
        target : str, optional
            Of a chain's targets, the one to show. The default is the first.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> results = radnet.load_model("runs/a/model").evaluate("other_hospital.csv")
        >>> results.plot("roc").savefig("roc.pdf")
        """
        from radnet.report.study import figure

        assert self.report is not None
        return figure(self.report, name, target)

    def save(self, out: str | Path | None = None, overwrite: bool = False) -> Path:
        """Write what the command writes: the tables, masks, pages, report and model.

        Parameters
        ----------
        out : path
            A folder. The files appear there all at once.
        overwrite : bool
            Whether to replace an earlier run's unchanged files.

        Returns
        -------
        Path
            That folder.

        Examples
        --------
        >>> results = radnet.load_model("runs/a/model").evaluate("other_hospital.csv")
        >>> (results.save("runs/external") / "report.html").exists()
        True
        """
        if out is not None:
            out = Path(out).expanduser()
            outputs.check_out(out, overwrite, writes_model="model" in self.files)
            outputs.refuse_replacing(out, [*self.settings.inputs(), *self.sources])
        elif (out := self.settings.out) is None:
            raise InputError("Name the folder to save the results in.")
        else:
            # It was checked before the run. If it has changed since, `writing` keeps the results.
            overwrite |= self.settings.overwrite
        record = self.settings.record | {"out": str(out)}
        with (
            self.runner.using(self.settings.workers),
            outputs.writing(out, overwrite, record) as to,
        ):
            for name, write in self.files.items():
                write(to / name)
            segmented = self._write_cases(to)
            self._write_tables(to)
            self._write_report(to, segmented)
        return out

    def returned(self) -> Self:
        """For a caller in Python: saved if `out` was given, and with its warnings issued."""
        if self.settings.out:
            self.save()
        for warning in self.warnings:
            warnings.warn(warning.message, stacklevel=3)
        return self

    def all_warnings(self) -> list[str]:
        return [*[SYNTHETIC] * self.synthetic, *self.errors, *map(str, self.warnings)]

    @property
    def summary(self) -> dict[str, str]:
        """The lines with which a run ends."""
        counts = self.cases["status"].value_counts(sort=False)
        lines = {"Cases": ", ".join(f"{count} {status}" for status, count in counts.items())}
        reused = [
            "{} of {} {}".format(*self.runner.reused[stage], what)
            for stage, what in ((SEGMENTING, "masks"), (MEASURING, "cases' features"))
            if stage in self.runner.reused
        ]
        if reused:
            lines["From the cache"] = ", ".join(reused)
        if len(dice := self.masks.dice):
            means = (f"{name} {one.mean():.2f} ({one.count()} cases)" for name, one in dice.items())
            lines["Mean Dice"] = ", ".join(means)
        for outcome in self.model.chain.outcomes if self.model else ():
            if outcome.positive:
                lines[f"Positive class of {outcome.name}"] = outcome.positive
        if report := self.report:
            if (outcome := report.outcome).outputs == 1:
                lines["Outcome"] = str(report.read_as[0] if report.read_as else outcome)
            for row in report.headline().itertuples():
                value = with_interval(row.value, row.low, row.high)
                name = f"{readable(row.metric)}: {row.target}, {row.model}, {row.split}"
                lines[name] = f"{value}; {report.counts(row.target, row.split)}"
        return lines

    def __repr__(self) -> str:
        return "\n".join([*(f"! {text}" for text in self.all_warnings()), aligned(self.summary)])

    def _repr_html_(self) -> str:
        from radnet.report.study import notebook_summary

        assert self.report is not None
        return notebook_summary(self.report, self.all_warnings(), self.summary)

    def _write_cases(self, folder: Path) -> "SegmentedCohort | None":
        """Masks, maps, pages and pictures. A case in which one fails keeps its other results."""
        protocol, masks = self.protocol, self.masks
        if protocol and getattr(self.settings, "dicom_seg", False):
            write_segs(folder, self.runner, masks.masks, protocol)
        copies = {mask_name(case_id): mask.path for case_id, mask in masks.masks.items()}
        for case_id, found in self.measured.items():
            for (channel, name), path in found.maps.items():
                copies[f"maps/{file_stem(case_id)}/{channel}.{name}"] = path
        for name, path in copies.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        if protocol is None and self.pages is None:
            return None
        from radnet.model.pages import SegmentedCases, write_pages
        from radnet.report.gallery import SegmentedCohort, draw_pictures

        unwritten: list[str] = []
        if getattr(self.settings, "save_images", False):
            unwritten += write_images(folder, self.runner, masks.scans)
        segmented, pictures = None, dict[str, str]()
        if protocol and getattr(self.settings, "figures", True):
            segmented = SegmentedCases(protocol, masks, self.measured, self.synthetic)
            pictures, undrawn = draw_pictures(self.runner, masks, protocol)
            unwritten += undrawn
        predicted = self.pages if self.pages is not None and len(self.pages.samples) else None
        has_report = bool(protocol or self.report)
        unwritten += write_pages(folder, self.runner, predicted, segmented, has_report)
        self.warnings += [
            one for one in warnings_of("failed", unwritten) if one not in self.warnings
        ]
        for table in (self.cases, self.predictions):
            if "status" in table:
                ran = table["status"] != "left out"
                statuses = self.runner.statuses(table.loc[ran, "case_id"])
                table.loc[ran, list(statuses)] = statuses.to_numpy()
        cases = self.cases[self.cases["status"] != "left out"].set_index("case_id")
        return SegmentedCohort(protocol, masks, cases, pictures) if protocol else None

    def _write_report(self, folder: Path, segmented: "SegmentedCohort | None") -> None:
        if segmented is not None:
            from radnet.report import correction, gallery

            correction.write_label_files(folder, segmented.protocol)
            if self.report is None:
                # A table of paired scans has more to it than the cohort keeps.
                if self.cohort is not None and self.cohort.pairs is None:
                    correction.write_table(folder, self.cohort, self.masks.searched)
                gallery.write_mask_report(
                    folder, segmented, self.predictions, self.synthetic, self.warnings
                )
        if self.report is not None:
            from radnet.report.study import write_report

            blocks = list(gallery.gallery(folder, segmented)) if segmented else []
            write_report(folder, self.report, self.warnings, blocks)

    def _write_tables(self, folder: Path) -> None:
        for name, table in self.tables.items():
            if len(table) or name in ("metrics", "check", "lesions"):
                main = name in (*_MAIN_TABLES, *_MAIN_TABLES_OF_CHECK)
                path = (folder if main else folder / "tables") / f"{name}.csv"
                path.parent.mkdir(exist_ok=True)
                # The other tables say so in their case ids.
                unmarked = self.synthetic and "case_id" not in table
                write_csv(path, table.assign(data="synthetic") if unmarked else table)


def failed_cases(runner: Runner, total: int) -> list[StudyWarning]:
    """Warnings of the cases that have no result."""
    found = []
    if errors := runner.errors:
        case_id, reason = next(iter(errors.items()))
        message = (
            f"{len(errors)} of {total} cases failed and have no result. cases.csv gives "
            f"the reasons. The first is {case_id}: {reason}"
        )
        found.append(StudyWarning("failed", message))
    if empty := sorted(runner.no_lesion):
        message = f"No lesion was found in {len(empty)} of {total} cases, so nothing was measured: "
        found.append(StudyWarning("no_lesion", f"{message}{first_names(empty, 5)}."))
    return found
