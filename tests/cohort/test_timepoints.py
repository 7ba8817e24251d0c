import pandas as pd
import pytest

from radnet.cohort.pairs import Delta, read_pairs
from radnet.cohort.reading.sheet import sheet_from_frame
from radnet.errors import InputError


def pairs(*patients, timepoints=(), trained=False):
    """Each patient is a list of time points. A case is called a0, a1, b0 and so on."""
    rows = [
        (f"{name}{at}", name, timepoint)
        for name, own in zip("abcdefgh", patients, strict=False)
        for at, timepoint in enumerate(own)
    ]
    frame = pd.DataFrame(rows, columns=["case_id", "patient_id", "Time point"])
    return read_pairs(sheet_from_frame(frame), Delta("absolute", timepoints), trained)


@pytest.mark.parametrize(
    "timepoints",
    [
        "2|10", "-14|0", "0,5|1,25", "2019.5|2020.25", "pre|post", "Before|AFTER", "BL|FU",
        "baseline|follow-up", "pretreatment|mid-treatment", "pre-op|post", "preRT|postRT",
        "week 2|week 10", "week-2|week-10", "W6|3 months", "10 days|2 wks", "baseline|week 6",
        "T2|T10", "tp1|tp02", "visit 9|Visit 10", "FU2|FU10", "ses-01|ses-02", "C1D15|C2D1",
        "day -7|day 0", "D-7|D3", "2 weeks before|1 week before", "pre|3 months post",
        "6 weeks post-RT|3 months post-RT", "first|second", "2nd|3rd", "II|IV", "prior|current",
        "2019-12-30|2020-01-02", "20191230|20200102", "30/12/2019|02/01/2020", "9.10.19|14.10.20",
        "12/30/2019|1/2/2020", "30-Dec-19|2-Jan-20", "September 9, 2019|April 1, 2020",
        "Dec 2019|Apr 2020", "2019-09|2019-10", "2020-01-02 9:30|2020-01-02T14:00:00",
        "01/02/2020|03/04/2020",
    ],
)  # fmt: skip
def test_time_points_are_ordered_by_their_meaning_whatever_the_rows_order(timepoints):
    earlier, later = timepoints.split("|")
    assert pairs([earlier, later], [later, earlier]).follow_ups == {"a0": "a1", "b1": "b0"}


@pytest.mark.parametrize(
    ("timepoints", "message"),
    [
        ("A|B", "not plain which came first.*features.timepoints"),
        ("baseline|pre", "not plain"),
        ("post-op|pre-RT", "not plain"),
        ("post|week 6", "not plain"),
        ("cycle 2|week 3", "not plain"),
        ("6 months post|FU 3 months", "not plain"),
        ("baseline|2020-01-02", "valid date"),
        ("31/02/2020|01/03/2020", "valid date"),
        ("03/04/2021|04/03/2021", "the day, the month or the year"),
        ("week 6|6 weeks", "a0 and a1 are one patient's at the same timepoint"),
        ("1|1.0", "same timepoint"),
        ("pre|", "row 1 has no Time point"),
        ("pre|n/a", "row 1 has no Time point"),
    ],
)
def test_unclear_time_points_are_refused_with_the_cause(timepoints, message):
    with pytest.raises(InputError, match=message):
        pairs(timepoints.split("|"))


def test_one_date_that_shows_the_day_settles_the_others():
    found = pairs(["03/04/2021", "04/03/2021"], ["13/01/2021", "20/02/2021"])
    assert found.follow_ups == {"a1": "a0", "b0": "b1"}
    assert found.intervals.tolist() == [30, 38]


def test_visits_that_the_cohort_shares_are_compared_in_every_patient():
    visits = ["pre", "mid", "post"]
    found = pairs(visits, visits, ["pre", "post"], ["mid", "post"])
    assert found.delta.timepoints == ("pre", "mid") and found.unused == ["a2", "b2"]
    assert found.lacking == {
        "c0": "the patient has no follow-up scan at mid, only pre, post",
        "d0": "the patient has no first scan at pre, only mid, post",
    }
    chosen = pairs(visits, ["pre", "post"], timepoints=("PRE", "post"))
    assert chosen.follow_ups == {"a0": "a2", "b0": "b1"}
    chosen = pairs(["late", "pre", "post"], ["after", "baseline"], timepoints=("pre", "post"))
    assert chosen.follow_ups == {"a1": "a2", "b1": "b0"}


def test_an_extra_visit_of_a_few_patients_is_passed_over():
    found = pairs(["pre", "mid", "post"], *[["pre", "post"]] * 3)
    assert found.delta.timepoints == ("pre", "post") and not found.lacking


def test_with_times_of_their_own_patients_get_their_first_two_and_no_late_baseline():
    found = pairs([0, 43, 300], [0, 51], [0, 40], [0], [-2, 47], [45, 90])
    assert found.follow_ups == {"a0": "a1", "b0": "b1", "c0": "c1", "e0": "e1"}
    assert found.lacking.keys() == {"d0", "f0"} and found.no_first == {"f0"}


def test_a_models_time_points_count_where_the_table_has_them():
    model = {"timepoints": ("pre", "post"), "trained": True}
    assert pairs(["pre", "mid", "post"], **model).follow_ups == {"a0": "a2"}
    assert pairs(["post"], **model).no_first == {"a0"}
    assert pairs([2, 1], **model).follow_ups == {"a1": "a0"}
    with pytest.raises(InputError, match="timepoints has 'pre', and the time points of"):
        pairs([2, 1], timepoints=("pre", "post"))
