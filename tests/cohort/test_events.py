"""Events, times and numbers as users write them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radnet.cohort.events import read_events
from radnet.cohort.reading.sheet import sheet_from_frame
from radnet.cohort.truth import read_numbers
from radnet.errors import InputError
from radnet.study.design import read_design
from tests.support import followed, settings


def events(header, cells, given=()):
    table = pd.DataFrame({"case_id": list("abcdef")[: len(cells)], header: cells})
    return read_events(sheet_from_frame(table), header, given)[0].fillna(-1).tolist()


@pytest.mark.parametrize(
    ("header", "event", "censored"),
    [
        ("dead", 1, 0),
        ("status", "1.0", "0.0"),
        ("Overall Survival Event", True, False),
        ("deadstatus.event", "Yes", "no"),
        ("vital_status", "Dead", "ALIVE"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("DFS_STATUS", "1:Recurred/Progressed", "0:DiseaseFree"),
        ("status", "0:dead", "1:alive"),
        ("recurrence", "recurrence", "no recurrence"),
        ("censored", "dead", "censored"),
        ("alive", "deceased", "Lost to follow-up"),
    ],
)
def test_a_plain_coding_is_read(header, event, censored):
    assert events(header, [censored, event, censored, "unknown", ""]) == [0, 1, 0, -1, -1]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("censored", [0, 1]),
        ("Censor", ["yes", "no"]),
        ("CNSR", [0, 1]),
        ("is_alive", [True, False]),
        ("survived", [0, 1]),
        ("Survival_status", [0, 1]),
        ("event_free", [0, 1]),
        ("no_event", [0, 1]),
        ("local_control", [0, 1]),
        ("status", [1, 2]),
        ("dead", [0, 1, 2]),
        ("status", ["dead", "transplanted"]),
    ],
)
def test_an_ambiguous_coding_is_refused_until_the_event_is_named(header, cells):
    with pytest.raises(InputError, match="event_value="):
        events(header, cells)
    assert events(header, cells, [str(cells[0])]) == [1, 0, 0][: len(cells)]


def test_an_event_value_that_no_cell_has_is_refused():
    with pytest.raises(InputError, match="event_value is 2, and the column 'status' has"):
        events("status", [0, 1], ["2"])


@pytest.mark.parametrize(
    ("cell", "message"), [("-999", "code for a missing"), (">60", "among numbers")]
)
def test_a_number_that_is_none_is_refused(cell, message):
    table = pd.DataFrame({"case_id": list("abcd"), "y": ["4", "7.5", "not recorded", "12"]})
    assert read_numbers(sheet_from_frame(table), "y").fillna(0).tolist() == [4, 7.5, 0, 12]
    with pytest.raises(InputError, match=message):
        read_numbers(sheet_from_frame(table.replace("12", cell)), "y")


TABLE, TRUTH, _ = followed(100, 4)
TIME, DEAD = TRUTH.T
TABLE = TABLE.assign(case_id=[f"c{n}" for n in range(100)], months=TIME, dead=DEAD)


def design(table, *words):
    return read_design(
        sheet_from_frame(table), settings("target=months", *(words or ["event=dead"]))
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"months": TIME - 3}, "a time cannot be negative"),
        ({"dead": 1 * (np.arange(100) < 4)}, "needs 5 training patients with an event"),
        ({"f9": TIME * 30.4}, "'f9' equals months, up to its unit"),
        ({"f9": np.log(TIME)}, "'f9' has a rank correlation of 1.000 with months"),
        ({"f9": np.where(DEAD, TIME + 0.5, np.nan)}, "'f9' equals months"),
        ({"f9": np.where(DEAD, 1, -1) * (TIME + 0.5)}, "'f9' equals months"),
        (
            {"f9": np.where(np.arange(100) < 20, 7, TIME / 12)},
            "one and the same multiple of months",
        ),
        ({"dead": 0}, "dead has 0 among"),
        ({"f9": 1 * (TIME > 12)}, "'f9' has groups that do not overlap in months"),
        ({"f9": DEAD * (TIME <= 12)}, "'f9' has groups that do not overlap in months"),
        ({"f9": 2 - DEAD}, "'f9' equals the outcome dead"),
        ({"f9": np.where(np.arange(100) < 3, 1 - DEAD, DEAD)}, "'f9' gives the class of dead"),
        ({"f9": TABLE["f2"].where(DEAD > 0)}, "'f9' is empty gives the class of dead"),
    ],
)
def test_a_table_that_would_mislead_is_refused_with_the_cause(columns, message):
    with pytest.raises(InputError, match=message):
        design(TABLE.assign(**columns))


def test_missing_outcomes_are_left_out_and_every_fold_has_its_share_of_events():
    gaps = {
        "months": TABLE["months"].mask(TABLE.index < 3),
        "dead": TABLE["dead"].mask(TABLE.index > 97),
    }
    found = design(TABLE.assign(**gaps, pfs_days=TIME // 2))
    assert len(found.cohort.ids) == 95 and list(found.cohort.predictors) == ["f0", "f1", "f2", "f3"]
    counts = [found.truth.loc[fold.predicted, "dead"].sum() for fold in found.split.folds]
    assert max(counts) - min(counts) <= 1


def test_horizons_are_usual_times_or_the_users_and_lie_within_the_follow_up():
    assert set(design(TABLE).outcomes[0].horizons) <= {1, 2, 3, 6, 12, 24}
    assert design(TABLE, "event=dead", "horizons=[30,10]").outcomes[0].horizons == (10, 30)
    with pytest.raises(InputError, match="horizons has 365, and the longest months"):
        design(TABLE, "event=dead", "horizons=365")


def test_a_measurement_with_no_task_is_offered_regression():
    with pytest.raises(InputError, match="add task=regression"):
        design(TABLE, "task=null")
    with pytest.raises(InputError, match="'f9' equals months"):
        design(TABLE.assign(f9=TIME / 10), "task=regression")
    assert (
        "follow-up time"
        in design(TABLE, "task=regression", "data.ignore=[dead]").warnings[0].message
    )


def test_the_target_is_neither_a_reference_predictor_nor_a_subgroup():
    table = TABLE.drop(columns="dead").rename(columns={"months": "age"})
    given = settings("target=age", "task=regression")
    preset = replace(given, incremental=replace(given.incremental, columns=("age", "f0")))
    found = read_design(sheet_from_frame(table), preset)
    assert list(found.reference_predictors) == ["f0"] and not list(found.subgroups)
