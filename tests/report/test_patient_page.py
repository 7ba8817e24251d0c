"""What a case's page says of its prediction."""

import json
import re

import pandas as pd
import pytest

from radnet.cohort.outcome import Regression, Survival
from radnet.features import radiomics
from radnet.features.derived import InHabitats, Layout
from radnet.features.radiomics.catalogue import FEATURES, IMAGE_TYPES
from radnet.features.table import CNN, parse_features
from radnet.report.findings import NumberFinding, SurvivalFinding
from radnet.report.meanings import feature_meaning
from radnet.report.names import feature_name
from tests.support import planted, radnet, read, train_table, write_table

ORANGE, BLUE = "rgb(213, 94, 0)", "rgb(0, 114, 178)"
COLOURED = "all => all.map(one => getComputedStyle(one).backgroundColor)"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    table, outcome = planted(80, 4, effect=0.8)
    path = write_table(folder / "t.csv", table, outcome, split=["test"] * 20 + ["train"] * 60)
    assert train_table(path, folder / "run", "explain=default", "explain.stability_cases=1") == 0
    return folder


def test_a_page_leads_with_the_predicted_class_and_its_key_names_both(visit, study):
    held_out = read(study / "run", "predictions").query("split == 'test'").set_index("case_id")
    shap = read(study / "run", "attributions").query("method == 'shap' and model == 'logistic'")
    for (predicted, true), rows in held_out.groupby(["predicted_outcome", "true_outcome"]):
        page = visit(study / "run" / "reports" / f"{rows.index[0]}.html")
        probability = rows[f"prob_outcome_{predicted}"].iloc[0]
        assert page.inner_text(".lead b") == f"{predicted} probability {probability:.0%}"
        verdict = "right" if predicted == true else "wrong"
        assert page.inner_text(f".card.{verdict} b") == true
        assert page.inner_text("p.key").split() == ["towards", "yes", "towards", "no"]
        assert page.locator("p.key .swatch").evaluate_all(COLOURED) == [ORANGE, BLUE]
        own = shap[shap["case_id"] == rows.index[0]].set_index("feature")["value"]
        first = page.inner_text(".features td")
        colour = page.locator(".bar span").evaluate_all(COLOURED)[0]
        assert first == own.abs().idxmax() and colour == (ORANGE if own[first] > 0 else BLUE)
        assert "CNN" not in page.inner_text("body")
    assert len(held_out.groupby(["predicted_outcome", "true_outcome"])) > 2


def test_evaluation_gives_the_truth_and_prediction_does_not(study):
    pd.read_csv(study / "t.csv")[19:21].to_csv(study / "two.csv", index=False)
    pages = {}
    for command in ("predict", "evaluate"):
        paths = {"checkpoint": study / "run", "input": study / "two.csv", "out": study / command}
        assert radnet(command, "explain=none", **paths) == 0
        pages[command] = [p.read_text("utf-8") for p in sorted(paths["out"].glob("reports/*"))]
    assert ["True outcome<b>yes" in page for page in pages["evaluate"]] == [True, False]
    assert ["trained on this patient" in page for page in pages["evaluate"]] == [False, True]
    assert not any("True outcome" in page or "report.html" in page for page in pages["predict"])


def test_a_cnns_map_has_the_colour_of_its_class_in_the_bars(demo_run):
    """Grad-CAM shows only what speaks for the predicted class."""
    predicted = read(demo_run, "predictions").set_index("case_id")["predicted_grade"]
    keys = {}
    for path in demo_run.glob("maps/*/*gradcam*"):
        page = (demo_run / "reports" / f"{path.parent.name}.html").read_text("utf-8")
        overlays = json.loads(re.search('id="scene">(.*)</script>', page)[1])["overlays"]
        (gradcam,) = (one for one in overlays if one["title"].startswith("Grad-CAM"))
        for (colour,), text in gradcam["key"]:
            assert text == f"towards {predicted[path.parent.name]}"
            keys[text] = colour
    assert keys and keys.items() <= {"towards high": "#FF8A1F", "towards low": "#3FA9FF"}.items()


def test_the_truth_of_a_number_and_of_a_time():
    number = NumberFinding(Regression("age"), pd.Series([50.0, 40.0, 60.0]))
    assert number.truth(pd.Series({"age": 62}))[1:] == (
        "62",
        "The prediction is 12 too low. Its interval misses the true value.",
        False,
    )
    time = SurvivalFinding(Survival("days", "dead"), "low", pd.Series(), None)
    assert time.truth(pd.Series({"days": 90, "dead": 1})).value == "Event at 90"
    assert time.truth(pd.Series({"days": 90, "dead": 0})).value == "No event by 90"


def test_every_feature_has_a_name_of_its_own_and_a_meaning():
    params = {
        "imageType": {name: {} for name in IMAGE_TYPES} | {"LoG": {"sigma": [1.0, 3.0]}},
        "featureClass": {name: list(one) for name, one in FEATURES.items() if name != "shape2D"},
    }
    measures = radiomics.feature_names(radiomics.load_params(params))
    measures += ["ith_score", "present"]
    measures += [f"original_shape2D_{name}" for name in FEATURES["shape2D"]]
    names = [f"ct.{region}.{m}" for region in ("wt", "ring3", "habitat1") for m in measures]
    names.append("ct.wt.deep_000")
    features = parse_features([*names, *(f"delta.{name}" for name in names), "smoker"], ["smoker"])
    habitats = "habitat1", "habitat2"
    layout = InHabitats(
        "ct", habitats, Layout("ct", habitats, None), True, ("ct",), None
    ).features()
    features |= {one.name: one for one in (*layout, CNN)}
    assert [name for name in features if not feature_meaning(name, features)] == ["smoker"]
    assert len({feature_name(name, features) for name in features}) == len(features)
    name = "delta.ct.ring3.original_glszm_ZoneVariance"
    assert feature_name(name, features) == "CT, 3 mm ring: change in zone size variance"
