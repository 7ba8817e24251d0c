"""What several test files need."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from radnet.cli import main
from radnet.cohort.outcome import Classes

ROOT = Path(__file__).parents[1]
FORMAT_1 = ROOT / "tests" / "bundles" / "format_1"
LEAN = ["explain=none", "incremental=none", "reproducibility=none", "figures=false", "workers=1"]
SMALL_DEMO = [
    "data.demo.patients=24",
    "budget=quick",
    "segmenter.steps=80",
    "segmenter.patch=24",
    "segmenter.filters=[8,16,16]",
    "validation.folds=2",
]


def radnet(command, *overrides, **paths):
    """Run a command as a user would, without the slow extras unless they are asked for."""
    given = [*overrides, *(f"{key}={value}" for key, value in paths.items())]
    lean = ["workers=1"] if command in ("predict", "evaluate") else LEAN
    keys = {text.split("=")[0] for text in given}
    return main([command, *(text for text in lean if text.split("=")[0] not in keys), *given])


@cache
def settings(*overrides):
    from radnet.settings.compose import compose, parse_settings

    return parse_settings("train", compose("train", ["data=table", *overrides]))


def classifier(*overrides, classes=2, clinical=(), channels=(), regions=(), outcome=None):
    from radnet.estimators.estimator import Estimator
    from radnet.estimators.settings import InputLayout
    from radnet.settings.commands import Link
    from radnet.study.plans import model_settings

    # Composing is slow, so a model alone is taken from the catalogue of one composition.
    named = [text[6:] for text in overrides if text.startswith("model=")]
    if named and not any(text.startswith(("model.", "+model.")) for text in overrides):
        rest, link = [t for t in overrides if not t.startswith("model=")], Link(model=named[0])
    else:
        rest, link = overrides, Link()
    outcome = outcome or Classes("y", tuple("abcde"[:classes]))
    return Estimator(
        model_settings(settings(*rest), outcome, InputLayout(clinical, channels, regions), link)
    )


def planted(rows=120, columns=20, classes=2, effect=1.5, seed=0):
    """A table of noise in which f0 and f1 differ between the classes."""
    random = np.random.default_rng(seed)
    outcome = np.arange(rows) % classes
    values = random.standard_normal((rows, columns))
    values[:, 0] += effect * (outcome == 1)
    values[:, 1] -= effect * (outcome == classes - 1)
    return pd.DataFrame(values).add_prefix("f"), outcome


def followed(rows=120, columns=20, effect=1.0, seed=0):
    """A table of noise in which f0 raises the hazard and f1 lowers it, with tied times.

    Returns the table, each row's time and event, and its true log hazard ratio.
    """
    random = np.random.default_rng(seed)
    values = random.standard_normal((rows, columns))
    risk = effect * (values[:, 0] - values[:, 1])
    death, end = random.exponential(20 * np.exp(-risk)), random.uniform(5, 80, rows)
    truth = np.column_stack([np.ceil(np.minimum(death, end)), death <= end])
    return pd.DataFrame(values).add_prefix("f"), truth, risk


def write_table(path, table, outcome, **columns):
    ids = [f"c{number:03}" for number in range(len(table))]
    names = np.array(["no", "yes", "maybe"])[outcome]
    table.assign(case_id=ids, outcome=names, **columns).to_csv(path, index=False)
    return path


def train_table(path, out, *overrides):
    defaults = [] if any(text.startswith("model=") for text in overrides) else ["model=logistic"]
    target = [] if any(text.startswith("target=") for text in overrides) else ["target=outcome"]
    return radnet(
        "train", "data=table", f"data.table={path}", *target, *defaults, *overrides, out=out
    )


def read(folder, name):
    path = folder / f"{name}.csv"
    path = path if path.exists() else folder / "tables" / f"{name}.csv"
    return pd.read_csv(path, dtype={"case_id": str})


def located(path, rows=None):
    """A cohort table whose paths hold from anywhere."""
    table = pd.read_csv(path)[:rows]
    for column in {"t1", "t1c", "t2", "flair", "ct", "pet", "mask"} & set(table):
        table[column] = str(path.parent) + "/" + table[column]
    return table
