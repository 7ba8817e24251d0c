"""How each coefficient of a lasso changes with its penalty, in one fit."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from radnet.estimators.learners import new_learner
from radnet.estimators.linear.choice import PenaltyPath
from radnet.estimators.member import Member
from radnet.estimators.prepared import PreparedRows
from radnet.estimators.preprocessing.selection import LassoSelector, new_selector
from radnet.features.table import CNN


def lasso_path(rows: PreparedRows, members: Sequence[Member]) -> pd.DataFrame:
    """A row for each penalty and each feature that ever has a weight. Empty without a lasso."""
    encoder = rows.preprocessor.encoder
    levels = (f"{name} = {level}" for name, own in encoder.categories.items() for level in own)
    names = np.array([*encoder.numbers, *levels], dtype=object)
    names = np.append(names, [CNN.name] * (rows.inputs.shape[1] - len(names)))
    tables = []
    for step, name, columns, path in _paths(rows, members):
        used = np.flatnonzero(path.weights.any(axis=0))
        at, column = (index.ravel() for index in np.indices((len(path.penalties), len(used))))
        table = {"step": step, "class": name, "penalty": path.penalties[at]}
        table |= {"chosen": at == path.chosen, "cv_loss": path.losses[at]}
        table |= {"feature": names[columns[used]][column]}
        tables.append(pd.DataFrame(table | {"coefficient": path.weights[:, used].ravel()}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _paths(
    rows: PreparedRows, members: Sequence[Member]
) -> Iterator[tuple[str, str, np.ndarray, PenaltyPath]]:
    """An ensemble has one only for a selection that all its members share."""
    member, *others = members
    steps = member.candidate.select
    if any(other.candidate.select != steps for other in others):
        return
    for place, step in enumerate(steps):
        selector = new_selector(step)
        if isinstance(selector, LassoSelector) and len(columns := rows.selected(steps[:place])):
            for name, path in selector.paths(rows.rows(rows.inputs[:, columns])).items():
                yield "selection", name, columns, path
    if member.learner.is_linear and not others:
        learner = new_learner(member.candidate.model, rows.settings)
        for name, path in learner.lasso_paths(rows.rows(member.view(rows.inputs))).items():
            yield "model", name, member.columns, path
