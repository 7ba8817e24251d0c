"""Pairing cases with samples, so that each patient counts once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from radnet.cohort.reading.headers import column_key, fold
from radnet.cohort.reading.values import as_categories
from radnet.errors import InputError
from radnet.genomics.ids import link_ids, match_ids
from radnet.genomics.matrix import ExpressionMatrix
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.tables import CaseTables
from radnet.text import counted, first_names

PerPatient = Literal["refuse", "highest", "mean"]


@dataclass(frozen=True)
class MatchedCases:
    """The cases that have a sample. After `one_per_patient`, each row is a patient."""

    # Columns patient_id, case_id and sample_id.
    ids: pd.DataFrame
    score: pd.Series
    # Numbers are floats, and categories text.
    covariates: pd.DataFrame

    def subset(self, rows: pd.Index) -> "MatchedCases":
        return MatchedCases(self.ids.loc[rows], self.score[rows], self.covariates.loc[rows])


def find_samples(cases: CaseTables, matrix: ExpressionMatrix, notes: AnalysisNotes) -> pd.Series:
    """The sample of each case that has one."""
    ids = cases.ids()
    named = "sample_id" in ids and match_ids(ids["sample_id"].dropna(), matrix.samples)
    columns = ["sample_id"] if named else ["case_id", "patient_id"]
    samples = link_ids(ids.filter(columns), matrix.samples, matrix.name)
    notes.leave_out("case", samples.index[samples.isna()], f"with no sample in {matrix.name}")
    used = set(samples.dropna())
    unmatched = [name for name in matrix.samples if name and name not in used]
    notes.leave_out("sample", unmatched, "with no case in the table")
    empty = np.array(matrix.samples)[np.isnan(matrix.values).all(axis=0)]
    blank = samples.isin(set(empty) - set(matrix.errors))
    notes.leave_out("case", samples.index[blank], "whose sample has no values")
    return samples[~blank].dropna()


def restrict(
    samples: pd.Series, cases: CaseTables, only: Mapping[str, Sequence[str]], notes: AnalysisNotes
) -> pd.Series:
    """The cases that have one of the given values in each given column."""
    for name, values in only.items():
        column = cases.categories(name, "named in only")
        keys = column.map(fold, na_action="ignore")
        wanted = {fold(value) for value in as_categories(pd.Series(values)).fillna("")}
        if unknown := wanted - set(keys):
            raise InputError(
                f"only asks for {column.name} {min(unknown)!r}, which no case has. The table has "
                f"{first_names(column.dropna().unique(), 12)}."
            )
        kept = keys[samples.index].isin(wanted)
        reason = f"whose {column.name} is not {' or '.join(values)}"
        notes.leave_out("case", samples.index[~kept], reason, warn=False)
        samples = samples[kept]
    return samples


def complete_cases(
    samples: pd.Series,
    cases: CaseTables,
    score: str,
    covariates: Sequence[str],
    categorical: Sequence[str],
    notes: AnalysisNotes,
) -> MatchedCases:
    """The cases that have a sample, a score and every covariate."""
    rows = samples.index
    scores = cases.numbers(score, "the score", rows, "Write two classes as 0 and 1.")
    if unlisted := set(map(column_key, categorical)) - set(map(column_key, covariates)):
        raise InputError(f"categorical lists {min(unlisted)!r}. Add it to covariates too.")
    as_text = {"site", *map(column_key, categorical)}
    columns, purpose = {}, "a covariate; list several as covariates=[a,b]"
    for name in covariates:
        if column_key(name) in as_text or not cases.is_numeric(name, purpose):
            column = cases.categories(name, purpose)[rows]
        else:
            remedy = "If the column holds categories, list it in categorical."
            column = cases.numbers(name, purpose, rows, remedy)
        if column.name == scores.name:
            raise InputError(f"{scores.name} is the score. Remove it from covariates.")
        columns[column.name] = column
    for column in (scores, *columns.values()):
        absent = column[rows].isna().to_numpy()
        notes.leave_out("case", rows[absent], f"with no {column.name}")
        rows = rows[~absent]
    if rows.empty:
        raise InputError(f"No case is left. {' '.join(notes.warnings)}")
    unadjusted = cases.has("site") and "site" not in map(column_key, covariates)
    if unadjusted and cases.categories("site", "the site")[rows].nunique() > 1:
        notes.warnings.append(
            "The patients are from several sites, which can shift both a score and expression. "
            "Add site to covariates."
        )
    return MatchedCases(
        _id_table(samples, cases), scores, pd.DataFrame(columns, samples.index)
    ).subset(rows)


def _id_table(samples: pd.Series, cases: CaseTables) -> pd.DataFrame:
    """Without a patient_id, the cases that share a sample are one patient."""
    patients = cases.ids().reindex(samples.index, columns=["patient_id"])["patient_id"]
    patients = patients.astype(object).fillna(samples)
    patient_counts = patients.groupby(samples).nunique()
    if patient_counts.max() > 1:
        raise InputError(
            f"Several patients have the sample {patient_counts.idxmax()}. Correct the table."
        )
    return pd.DataFrame({"patient_id": patients, "case_id": samples.index, "sample_id": samples})


def one_per_patient(
    matched: MatchedCases, expression: pd.DataFrame, rule: PerPatient, notes: AnalysisNotes
) -> tuple[MatchedCases, pd.DataFrame]:
    """One row, and one column of expression, for each patient."""
    patients = matched.ids["patient_id"]
    repeated = patients[patients.duplicated()].unique()
    if not len(repeated):
        return matched, expression[matched.ids["sample_id"]]
    finding = f"{counted(len(repeated), 'patient')} with several cases ({first_names(repeated)})"
    if rule == "refuse":
        raise InputError(
            f"The table has {finding}, and each patient must count once. Keep one case of each, "
            "or add per_patient=highest (the case with the highest score) or per_patient=mean."
        )
    if rule == "highest":
        kept = pd.Index(matched.score.sort_index().groupby(patients).idxmax())
        reason = "whose patient has another case with a higher or equal score"
        notes.leave_out("case", patients.index.difference(kept), reason, warn=False)
        return one_per_patient(matched.subset(kept), expression, rule, notes)
    notes.methods.append(f"For {finding}, scores, numeric covariates and samples were averaged.")
    return _averaged(matched, expression)


def _averaged(matched: MatchedCases, expression: pd.DataFrame) -> tuple[MatchedCases, pd.DataFrame]:
    patients = matched.ids["patient_id"].rename(None)
    ids = matched.ids.groupby(patients).agg(lambda names: "; ".join(names.unique()))
    covariates = pd.DataFrame(index=ids.index)
    for name, column in matched.covariates.items():
        grouped, numeric = column.groupby(patients), column.dtype == float
        if not numeric and grouped.nunique().max() > 1:
            raise InputError(
                f"patient {grouped.nunique().idxmax()}: the cases differ in {name}, which cannot "
                "be averaged. Keep one case, or use per_patient=highest."
            )
        covariates[name] = grouped.mean() if numeric else grouped.first()
    samples = matched.ids.drop_duplicates("sample_id")
    means = expression[samples["sample_id"]].T.groupby(samples["patient_id"].to_numpy()).mean()
    return MatchedCases(ids, matched.score.groupby(patients).mean(), covariates), means.loc[
        ids.index
    ].T
