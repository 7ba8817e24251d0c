"""The page, the figure and the tables of `radnet summarize`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from radnet.evaluation.bootstrap import RESAMPLES
from radnet.evaluation.factors import JobComparison, Levels, is_seed
from radnet.report import plots
from radnet.report.blocks import Block, Note, Plot, Section, Table
from radnet.report.pages import COLOURS, render
from radnet.report.text import number, outcome_notes, readable, with_interval
from radnet.text import first_names, listed

_OPTIMISTIC = (
    "The best setting's figure is optimistic, because the same predictions chose it. Report its "
    "result on patients who took no part in the choice."
)
_METHODS = (
    "Settings are ranked by their primary model's cross-validated predictions. No held-out "
    "prediction is used. With more than two classes, the AUC is the mean over the classes against "
    "the rest. With repeated splits or several seeds, a figure is the mean over those. A level's "
    "effect is the mean difference over the pairs of jobs that differ in that factor alone, on the "
    f"same cases. Intervals are 95% percentiles of {RESAMPLES:,} resamples of patients, the same "
    "for every job. The winner's leads have simultaneous intervals over all pairs of settings, "
    "which allow for picking the best of many, and include the spread over seeds. The other "
    "intervals are not adjusted. None includes how a model would change in another cohort."
)


@dataclass(frozen=True)
class SweepReport:
    name: str
    # The relative path from the page to the sweep's folder.
    link: str
    # These two have a row for each job.
    jobs: pd.DataFrame
    factors: pd.DataFrame
    comparisons: Sequence[JobComparison]
    metrics: Mapping[int, pd.DataFrame]
    synthetic: bool
    # Jobs whose chain was given the true upstream classes.
    given_true_classes: Sequence[int]

    def tables(self) -> dict[str, pd.DataFrame]:
        # A factor may be called `model` or `target`, as other columns are.
        factors = self.factors.add_prefix("factor_")
        rankings, effects, verdicts = [], [], []
        for group, one in enumerate(self.comparisons):
            keys = {"group": group, "target": one.target}
            for levels, row in one.ranking().iterrows():
                named = self._fixed(one) | dict(zip(one.factors, levels, strict=True))
                rankings.append(keys | {f"factor_{k}": v for k, v in named.items()} | dict(row))
            best, leads = self._winners[group]
            for levels, row in leads.iterrows():
                pair = {"winner": _setting(one, best.name), "against": _setting(one, levels)}
                verdicts.append(keys | pair | dict(row))
            effects += [keys | row for row in one.effects().to_dict("records")]
        tables = {
            "jobs": factors.join(self.jobs).reset_index(),
            "ranking": pd.DataFrame(rankings),
            "verdict": pd.DataFrame(verdicts),
            "effects": pd.DataFrame(effects),
        }
        if self.metrics:
            stacked = pd.concat(self.metrics, names=["job"]).droplevel(1)
            tables["metrics"] = factors.join(stacked, how="inner").reset_index()
        return {name: table for name, table in tables.items() if len(table)}

    def warnings(self) -> list[str]:
        found = []
        if failed := (self.jobs["state"] != "finished").sum():
            found.append(f"{failed} of {len(self.jobs)} jobs gave no result. jobs.csv says why.")
        if any(len(one.values) > 1 for one in self.comparisons):
            found.append(_OPTIMISTIC)
        if any(one.held_out_but_scored and len(one.values) > 1 for one in self.comparisons):
            found.append(
                "Some patients whom one job holds out are in another's cross-validation, so they "
                "take part in this ranking, and held-out figures are not independent of it. A "
                "split column in the table holds out the same patients in every job."
            )
        if self.given_true_classes:
            jobs = listed(map(str, self.given_true_classes))
            found.append(
                f"With chain.upstream=labels (job {jobs}), a link is given the true classes of "
                "the links before it. That is an ablation, not a model to choose."
            )
        return found

    def positives(self) -> list[str]:
        scored = (entry.scored for one in self.comparisons for entry in one.entries)
        texts = outcome_notes(one.outcome for one in scored if one.binary)
        return list(dict.fromkeys(texts))

    def headlines(self) -> Iterator[str]:
        yield from self.positives()
        for one, (best, leads) in zip(self.comparisons, self._winners, strict=True):
            setting = _setting(one, best.name)
            value = with_interval(best[one.metric], best["low"], best["high"])
            winner = f", best of {len(leads) + 1}, with {setting}" if setting else ""
            yield f"{self._title(one)}: cross-validated {readable(one.metric)} {value}{winner}"
            if len(leads):
                yield " ".join([*_lead(one, leads), *_noise(one, leads)])

    @cached_property
    def _winners(self) -> list[tuple[pd.Series, pd.DataFrame]]:
        """For each comparison, the winner's row of the ranking and its leads over the others."""
        told, found = set(map(str, self.given_true_classes)), []
        for one in self.comparisons:
            ranking = one.ranking()
            # A setting that is given true classes cannot be chosen, so it is not named the best.
            usable = ranking["jobs"].str.split().map(told.isdisjoint)
            ranking = ranking[usable] if usable.any() else ranking
            found.append((ranking.iloc[0], one.leads(list(ranking.index))))
        return found

    def _answers(self) -> dict[str, list[str]]:
        answers: dict[str, list[str]] = {}
        for one, (best, leads) in zip(self.comparisons, self._winners, strict=True):
            value = with_interval(best[one.metric], best["low"], best["high"])
            score = f"cross-validated {readable(one.metric)} of {value}"
            texts = {"Which setting won": f"There is only one, with a {score}."}
            if len(leads):
                texts = {
                    "Which setting won": f"{_setting(one, best.name)}, with a {score}.",
                    "By how much": " ".join(_lead(one, leads)),
                    "More than noise?": " ".join(_noise(one, leads)),
                }
            for question, text in texts.items():
                title = f"{self._title(one)}: " * (len(self.comparisons) > 1)
                answers.setdefault(question, []).append(title + text)
        return answers

    def write(self, folder: Path) -> None:
        sections = [
            Section(f"group{group}", self._title(one), list(self._compared(one, group)))
            for group, one in enumerate(self.comparisons)
        ]
        sections.append(Section("jobs", "Jobs", list(self._jobs())))
        sections += [Section("methods", "Methods", [_METHODS])] * bool(self.comparisons)
        counts = self.jobs["state"].value_counts()
        page = render(
            "sweep.html",
            name=self.name,
            link=self.link,
            reports=list(self.metrics),
            synthetic=self.synthetic,
            warnings=self.warnings(),
            answers=self._answers(),
            cards=[
                (state.capitalize(), n, f"of {len(self.jobs)} jobs") for state, n in counts.items()
            ],
            positives=self.positives(),
            sections=sections,
            pictures=plots.save_figures(sections, folder, self.synthetic),
        )
        (folder / "report.html").write_text(page, encoding="utf-8")

    def _fixed(self, one: JobComparison) -> dict[str, str]:
        """The sweep's factors that have one level among these jobs."""
        levels = one.entries[0].factors
        return {k: v for k, v in levels.items() if k not in one.factors and not is_seed(k)}

    def _title(self, one: JobComparison) -> str:
        if sum(other.target == one.target for other in self.comparisons) == 1:
            return one.target
        jobs = f"job {listed(str(entry.job) for entry in one.entries)}"
        return f"{one.target}, {' '.join(map('='.join, self._fixed(one).items())) or jobs}"

    def _compared(self, one: JobComparison, group: int) -> Iterator[Block]:
        if self._title(one) != one.target:
            yield Note("Jobs with other cases or outcomes for this target are ranked separately.")
        if one.dropped:
            yield Note(
                "The jobs' cases differ. They are compared on the cases that all jobs of a seed "
                f"have, which leaves out up to {one.dropped} of a job's."
            )
        if one.lacks_seeds:
            yield Note(
                "Some settings lack a seed, which may move their rank. Differences use only the "
                "seeds that both sides have."
            )
        yield f"Cross-validated predictions of {len(one.patients):,} patients."
        yield Table(_ranking(one, *self._winners[group]))
        if len(effects := one.effects()):
            caption = (
                "The effect of each level against its factor's first. Unlike the verdict's, these "
                "95% intervals are for a comparison that was chosen beforehand."
            )
            yield Plot(f"effects_{group}", partial(_draw_effects, one.metric, effects), caption)
            shown = effects[["factor", "level", "against", "pairs"]].rename(columns=str.capitalize)
            name = f"Difference in {readable(one.metric)}"
            shown[name] = _intervals(effects, "difference", "low", "high")
            yield Table(shown, file="effects.csv")

    def _jobs(self) -> Iterator[Block]:
        table = self.factors.join(self.jobs[["state", "message"]].rename(columns=str.capitalize))
        table = table.rename_axis("Job").reset_index()
        if len(with_message := table[table["Message"] != ""]):
            yield Table(with_message, words=True)
        yield Table(table.drop(columns="Message"), f"All {len(table)} jobs", file="jobs.csv")


def _setting(one: JobComparison, levels: Levels) -> str:
    return " ".join(map("=".join, zip(one.factors, levels, strict=True)))


def _lead(one: JobComparison, leads: pd.DataFrame) -> Iterator[str]:
    row = leads.iloc[0]
    second = _setting(one, row.name)
    if pd.isna(row["lead"]):
        yield f"It cannot be compared with the runner-up, {second}: they share no seed or score."
    else:
        lead = with_interval(row["lead"], row["low"], row["high"])
        yield f"It is ahead of the runner-up, {second}, by {lead}."


def _noise(one: JobComparison, leads: pd.DataFrame) -> Iterator[str]:
    close = [_setting(one, levels) for levels in leads.index[~leads["clear"]]]
    if not close:
        yield "The lead is more than noise" + ", over every other setting" * (len(leads) > 1) + "."
    else:
        yield f"The win may be noise: these patients cannot tell it from {first_names(close)}."
        if beaten := [_setting(one, levels) for levels in leads.index[leads["clear"]]]:
            yield f"It clearly beats {first_names(beaten)}."
    if len(one.seeds) == 1:
        yield "With one seed, chance in training and splitting is not counted: add seed=0,1,2."


def _ranking(one: JobComparison, best: pd.Series, leads: pd.DataFrame) -> pd.DataFrame:
    found = one.ranking()
    settings = list(found.index)
    shown = pd.DataFrame(settings, columns=one.factors, index=range(len(found)))
    found = found.reset_index(drop=True)
    shown.insert(0, "Rank", found["rank"])
    shown[readable(one.metric)] = _intervals(found, one.metric, "low", "high")
    if len(leads):
        behind = dict(zip(leads.index, _intervals(leads, "lead", "low", "high"), strict=True))
        verdicts = {k: "clearly behind" if v else "within noise" for k, v in leads["clear"].items()}
        verdicts[best.name] = "winner"
        shown["The winner's lead"] = [behind.get(levels, "") for levels in settings]
        shown["Verdict"] = [verdicts.get(levels, "an ablation") for levels in settings]
    if len(one.seeds) > 1:
        shown["SD over seeds"] = found["sd_over_seeds"].map(number)
    return shown.assign(Jobs=found["jobs"].str.replace(" ", ", "))


def _intervals(table: pd.DataFrame, *columns: str) -> list[str]:
    return [with_interval(*row) for row in table[list(columns)].itertuples(index=False)]


def _draw_effects(metric: str, table: pd.DataFrame, figure: Figure) -> None:
    figure.set_size_inches(8, 1.0 + 0.3 * len(table))
    axes = figure.add_subplot(xlabel=f"Difference in cross-validated {readable(metric)}")
    axes.axvline(0, **plots.GUIDE)
    rows = range(len(table))
    axes.hlines(rows, table["low"], table["high"], COLOURS[0])
    axes.plot(table["difference"], rows, "o", color=COLOURS[0], markersize=5)
    plots.name_rows(axes, table["factor"] + ": " + table["level"] + " vs " + table["against"])
