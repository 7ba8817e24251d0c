"""cases.csv of a study."""

import pandas as pd

from radnet.cohort.table import Cohort
from radnet.execution.runner import Runner
from radnet.pipeline.masks import CohortMasks


def case_table(
    runner: Runner, everyone: pd.Index, parts: pd.Series, cohort: Cohort, masks: CohortMasks
) -> pd.DataFrame:
    """Every row of a study's table, and what became of it. Those in `cohort` were used."""
    cases = runner.statuses(everyone)
    cases.insert(0, "split", cohort.by_scan(parts))
    cases.insert(0, "patient_id", cohort.by_scan(cohort.patients))
    left_out = everyone.difference(list(cohort.cases))
    cases.loc[left_out, "status"] = "left out"
    cases.loc[left_out, "message"] = left_out.map(cohort.why_left_out)
    return cases.join(masks.table).reset_index()
