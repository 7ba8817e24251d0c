"""The last lines of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from radnet.execution.console import console
from radnet.execution.runner import Runner
from radnet.pipeline.cohorts import MEASURING
from radnet.pipeline.masks import SEGMENTING
from radnet.report.text import SYNTHETIC


def print_summary(
    runner: Runner,
    statuses: pd.Series,
    where: Path,
    synthetic: bool,
    warnings: Sequence[str] = (),
    dice: pd.DataFrame | None = None,
    classes: Mapping[str, Sequence[str]] | None = None,
    aucs: Mapping[str, str] | None = None,
) -> None:
    console.print()
    for warning in [SYNTHETIC] * synthetic + list(warnings):
        console.print(f"! {warning}", style="yellow")
    counts = statuses.value_counts(sort=False)
    lines = {"Cases": ", ".join(f"{count} {status}" for status, count in counts.items())}
    reused = [
        "{} of {} {}".format(*runner.reused[stage], what)
        for stage, what in ((SEGMENTING, "masks"), (MEASURING, "cases' features"))
        if stage in runner.reused
    ]
    if reused:
        lines["From the cache"] = ", ".join(reused)
    if dice is not None and len(dice):
        means = (f"{name} {one.mean():.2f} ({one.count()} cases)" for name, one in dice.items())
        lines["Mean Dice"] = ", ".join(means)
    for target, names in (classes or {}).items():
        if len(names) == 2:
            lines[f"Positive class of {target}"] = names[1]
    lines |= aucs or {}
    lines["Results"] = str(where)
    width = max(map(len, lines))
    for name, text in lines.items():
        console.print(f"{name:{width}}  {text}")
