import numpy as np
import pandas as pd
import pytest

from radnet.cohort.classes import order_classes
from radnet.cohort.leaks import find_leaks
from radnet.cohort.outcome import Classes
from radnet.cohort.reading.sheet import sheet_from_frame
from radnet.cohort.split import Validation, make_split
from radnet.cohort.table import read_cohort
from radnet.errors import InputError

OUTCOMES = [Classes("y", ("a", "b"))]
DESIGNS = [
    Validation("holdout", 5, 0.25),
    Validation("holdout", 5, 0.15, 0.15),
    Validation("cv", 4),
    Validation("repeated", None, 0.3, repeats=4),
    Validation("sites"),
]


def study(seed=0, predictors=None, **columns):
    random = np.random.default_rng(seed)
    patients = np.repeat(np.arange(60), random.integers(1, 4, 60))
    table = pd.DataFrame({"case_id": range(len(patients)), "patient_id": patients})
    table = table.assign(site=patients % 3, y=np.where(patients % 5 < 2, "a", "b"))
    table = table.assign(**{name: make(table) for name, make in columns.items()})
    cohort = read_cohort(sheet_from_frame(table), None, predictors or {})
    return cohort, table[["y"]].set_axis(cohort.ids)


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
@pytest.mark.parametrize("seed", range(4))
def test_no_patient_is_on_both_sides(design, seed):
    cohort, outcomes = study(seed)
    split = make_split(cohort, outcomes, OUTCOMES, design, seed)
    held_out = set(cohort.patients[split.held_out])
    assert not held_out & set(cohort.patients[split.training])
    for one in split.folds:
        fitted, predicted = set(cohort.patients[one.fitted_on]), set(cohort.patients[one.predicted])
        assert fitted and predicted and not fitted & (predicted | held_out)
        assert outcomes.loc[one.predicted, "y"].nunique() == 2
    if design.name != "repeated":
        assert sorted(np.concatenate([r.predicted for r in split.folds])) == sorted(split.training)


def test_the_parts_have_their_shares_of_each_class():
    cohort, outcomes = study()
    parts = make_split(cohort, outcomes, OUTCOMES, DESIGNS[1], 0).parts
    counts = cohort.patients.groupby([outcomes["y"], parts]).nunique()
    assert counts["a"].to_dict() == {"test": 4, "train": 17, "validation": 3}
    assert counts["b"].to_dict() == {"test": 5, "train": 25, "validation": 6}


def test_the_order_of_the_rows_does_not_change_the_split():
    cohort, outcomes = study()
    backwards = cohort.ids[::-1]
    first = make_split(cohort, outcomes, OUTCOMES, DESIGNS[0], 3).parts
    second = make_split(
        cohort.subset(backwards), outcomes.loc[backwards], OUTCOMES, DESIGNS[0], 3
    ).parts
    assert first.to_dict() == second.to_dict()


def test_a_split_column_decides_and_may_name_external_cohorts():
    names = np.array(["Train", "train ", "TRAIN", "Test", "Lyon"])
    cohort, outcomes = study(split=lambda table: names[table["patient_id"] // 12])
    split = make_split(cohort, outcomes, OUTCOMES, DESIGNS[2], 0)
    assert cohort.patients.groupby(split.parts).nunique().to_dict() == {
        "Lyon": 12,
        "test": 12,
        "train": 36,
    }


def test_one_patient_in_training_and_test_is_refused():
    cohort, outcomes = study(split=lambda table: np.where(table.index % 2, "train", "test"))
    with pytest.raises(InputError, match="both trained on and held out"):
        make_split(cohort, outcomes, OUTCOMES, DESIGNS[0], 0)


def test_too_few_patients_and_one_class_are_refused_with_the_counts():
    cohort, outcomes = study(y=lambda table: np.where(table["patient_id"] < 3, "a", "b"))
    with pytest.raises(InputError, match=r"needs 4 training patients.*a: 3, b: 57"):
        make_split(cohort, outcomes, OUTCOMES, DESIGNS[2], 0)
    with pytest.raises(InputError, match=r"at least two classes\. It has a: 3"):
        order_classes("y", pd.Series(["a"] * 3), ())


def test_the_positive_class_comes_last():
    assert order_classes("y", pd.Series(["LGG", "GBM"]), ()) == ("LGG", "GBM")
    assert order_classes("y", pd.Series(["LGG", "GBM"]), ["lgg"]) == ("GBM", "LGG")


def test_a_predictor_that_equals_the_outcome_is_refused_and_such_a_site_is_flagged():
    cohort, outcomes = study(predictors={"copy": True}, copy=lambda table: 1 * (table["y"] == "a"))
    with pytest.raises(InputError, match="'copy' equals the outcome"):
        find_leaks("y", outcomes["y"], cohort)
    cohort, outcomes = study(site=lambda table: table["y"])
    assert find_leaks("y", outcomes["y"], cohort)[0].kind == "site"
    cohort, outcomes = study()
    assert find_leaks("y", outcomes["y"], cohort) == []
