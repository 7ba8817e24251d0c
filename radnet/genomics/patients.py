"""Pairing cases with samples, so that each patient counts once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from radnet.cohort.reading.headers import column_key, fold
from radnet.cohort.reading.values import as_categories
from radnet.errors import InputError
from radnet.genomics.cases import Cases
from radnet.genomics.ids import link, match
from radnet.genomics.matrix import Matrix
from radnet.genomics.remarks import Remarks, counted, some

PerPatient = Literal["refuse", "highest", "mean"]


@dataclass(frozen=True)
class Paired:
    """Rows are cases, or patients once these have been merged."""

    # Columns patient_id, case_id and sample_id.
    ids: pd.DataFrame
    score: pd.Series
    # Numbers are floats, and categories text.
    covariates: pd.DataFrame

    def subset(self, rows: pd.Index) -> "Paired":
        return Paired(self.ids.loc[rows], self.score[rows], self.covariates.loc[rows])


def find_samples(cases: Cases, matrix: Matrix, remarks: Remarks) -> pd.Series:
    """The sample of each case that has one."""
    ids = cases.ids()
    named = "sample_id" in ids and match(ids["sample_id"].dropna(), matrix.samples)
    columns = ["sample_id"] if named else ["case_id", "patient_id"]
    samples = link(ids.filter(columns), matrix.samples, matrix.name)
    remarks.leave_out("case", samples.index[samples.isna()], f"with no sample in {matrix.name}")
    used = set(samples.dropna())
    spare = [name for name in matrix.samples if name and name not in used]
    remarks.leave_out("sample", spare, "with no case in the table")
    empty = np.array(matrix.samples)[np.isnan(matrix.values).all(axis=0)]
    blank = samples.isin(set(empty) - set(matrix.faults))
    remarks.leave_out("case", samples.index[blank], "whose sample has no values")
    return samples[~blank].dropna()


def restrict(
    samples: pd.Series, cases: Cases, only: Mapping[str, Sequence[str]], remarks: Remarks
) -> pd.Series:
    """The cases that have one of the given values in each given column."""
    for name, values in only.items():
        column = cases.categories(name, "named in only")
        keys = column.map(fold, na_action="ignore")
        wanted = {fold(value) for value in as_categories(pd.Series(values)).fillna("")}
        if unknown := wanted - set(keys):
            raise InputError(
                f"only asks for {column.name} {min(unknown)!r}, which no case has. The table has "
                f"{some(column.dropna().unique(), 12)}."
            )
        kept = keys[samples.index].isin(wanted)
        reason = f"whose {column.name} is not {' or '.join(values)}"
        remarks.leave_out("case", samples.index[~kept], reason, warn=False)
        samples = samples[kept]
    return samples


def pair(
    samples: pd.Series,
    cases: Cases,
    score: str,
    covariates: Sequence[str],
    categorical: Sequence[str],
    remarks: Remarks,
) -> Paired:
    """The cases that have a sample, a score and every covariate."""
    rows = samples.index
    scores = cases.numbers(score, "the score", rows, "Write two classes as 0 and 1.")
    if stray := set(map(column_key, categorical)) - set(map(column_key, covariates)):
        raise InputError(f"categorical lists {min(stray)!r}. Add it to covariates too.")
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
        remarks.leave_out("case", rows[absent], f"with no {column.name}")
        rows = rows[~absent]
    if rows.empty:
        raise InputError(f"No case is left. {' '.join(remarks.warnings)}")
    unadjusted = cases.has("site") and "site" not in map(column_key, covariates)
    if unadjusted and cases.categories("site", "the site")[rows].nunique() > 1:
        remarks.warnings.append(
            "The patients are from several sites, which can shift both a score and expression. "
            "Add site to covariates."
        )
    return Paired(_ids(samples, cases), scores, pd.DataFrame(columns, samples.index)).subset(rows)


def _ids(samples: pd.Series, cases: Cases) -> pd.DataFrame:
    """Without a patient_id, the cases that share a sample are one patient."""
    patients = cases.ids().reindex(samples.index, columns=["patient_id"])["patient_id"]
    patients = patients.astype(object).fillna(samples)
    owners = patients.groupby(samples).nunique()
    if owners.max() > 1:
        raise InputError(f"Several patients have the sample {owners.idxmax()}. Correct the table.")
    return pd.DataFrame({"patient_id": patients, "case_id": samples.index, "sample_id": samples})


def one_each(
    paired: Paired, expression: pd.DataFrame, rule: PerPatient, remarks: Remarks
) -> tuple[Paired, pd.DataFrame]:
    """One row, and one column of expression, for each patient."""
    patients = paired.ids["patient_id"]
    repeated = patients[patients.duplicated()].unique()
    if not len(repeated):
        return paired, expression[paired.ids["sample_id"]]
    finding = f"{counted(len(repeated), 'patient')} with several cases ({some(repeated)})"
    if rule == "refuse":
        raise InputError(
            f"The table has {finding}, and each patient must count once. Keep one case of each, "
            "or add per_patient=highest (the case with the highest score) or per_patient=mean."
        )
    if rule == "highest":
        kept = pd.Index(paired.score.sort_index().groupby(patients).idxmax())
        reason = "whose patient counts by another case, with the highest score"
        remarks.leave_out("case", patients.index.difference(kept), reason, warn=False)
        return one_each(paired.subset(kept), expression, rule, remarks)
    remarks.notes.append(f"For {finding}, scores, numeric covariates and samples were averaged.")
    return _averaged(paired, expression)


def _averaged(paired: Paired, expression: pd.DataFrame) -> tuple[Paired, pd.DataFrame]:
    patients = paired.ids["patient_id"].rename(None)
    ids = paired.ids.groupby(patients).agg(lambda names: "; ".join(names.unique()))
    covariates = pd.DataFrame(index=ids.index)
    for name, column in paired.covariates.items():
        grouped, numeric = column.groupby(patients), column.dtype == float
        if not numeric and grouped.nunique().max() > 1:
            raise InputError(
                f"patient {grouped.nunique().idxmax()}: the cases differ in {name}, which cannot "
                "be averaged. Keep one case, or use per_patient=highest."
            )
        covariates[name] = grouped.mean() if numeric else grouped.first()
    samples = paired.ids.drop_duplicates("sample_id")
    means = expression[samples["sample_id"]].T.groupby(samples["patient_id"].to_numpy()).mean()
    return Paired(ids, paired.score.groupby(patients).mean(), covariates), means.loc[ids.index].T
