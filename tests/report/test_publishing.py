"""What goes into a paper: the formula, its ratios, the nomogram, figures, checklists and Word."""

import re
import warnings
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from PIL import Image
from scipy.special import logit
from sklearn.linear_model import Lasso, LogisticRegression

import radnet
from radnet.files import write_csv
from radnet.report.metrics_checklist import ITEMS
from radnet.report.sections.formula import formula
from tests.support import ROOT, located, read

LEAN = {"explain": "none", "incremental": "none", "workers": 1, "figures": False, "inner_folds": 2}
CLINICAL = {"data__clinical": ["age", "sex"]}
SURVIVAL = {"target": "os_days", "event": "dead"}
SHAPE = "original_shape_Sphericity"


def train(table, **settings):
    if settings["target"] != "os_days":
        table = table.drop(columns=["os_days", "dead"], errors="ignore")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return radnet.train(table, **LEAN | {"validation": "none"} | settings)


def with_survival(shared_data, name):
    tables = shared_data / "tables"
    return pd.read_csv(tables / name).merge(pd.read_csv(tables / "survival" / name), how="left")


@pytest.fixture(scope="module")
def tcga(shared_data):
    """It has gaps, eight sites, and cells that are no numbers."""
    table = with_survival(shared_data, "tcga_glioma.csv")
    table = table[[*table.columns[:7], *table.columns[7:-2:16], "os_days", "dead"]].copy()
    table.loc[:1, "site"] = "too small for ComBat", None
    return table.assign(subtype=(table["idh"] + " " + table["grade"]).replace("mutant GBM", None))


@pytest.fixture(scope="module")
def ucsf(shared_data):
    return with_survival(shared_data, "ucsf_glioma.csv").dropna(subset="os_days").copy()


def assert_recomputed(folder, splits):
    """The manual's code, given the two files alone, makes the rows of predictions.csv."""
    manual = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/publishing.md").read_text("utf-8"), re.S)[
            1
        ],
        manual,
    )
    coefficients = manual["read"](folder / "tables" / "coefficients.csv")
    cases = {case["case_id"]: case for case in manual["read"](folder / "features.csv")}
    expected = read(folder, "predictions").query("split in @splits").set_index("case_id")
    expected = expected.select_dtypes("number").filter(regex="^(prob|risk|survival|predicted)_")
    assert not expected.columns.isin(cases[expected.index[0]]).all()
    found = pd.DataFrame([manual["predict"](coefficients, cases[one]) for one in expected.index])
    assert len(expected) > 5
    np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=0, atol=1e-6)


def write_tables(results, folder):
    """As `save` writes them, without the time that the pages take."""
    (folder / "tables").mkdir()
    for name in ("features", "predictions", "tables/coefficients"):
        write_csv(folder / f"{name}.csv", results.tables[name.removeprefix("tables/")])
    return folder


VARIATIONS = {
    "ridge": {"target": "idh", "model": "logistic"},
    "lasso, calibrated": {
        "target": "idh",
        "model": "logistic",
        "select": "lasso",
        "calibration": "sigmoid",
    },
    "combat": {"target": "idh", "model": "logistic", "harmonize": "combat", "balance": "smote"},
    "three classes": {
        "target": "subtype",
        "model": "lda",
        "harmonize": "combat",
        "select": "anova",
        "balance": "weights",
    },
    "chain": {"target": ["grade", "idh"], "model": "logistic", "model__emphasis": 1.0},
    "linear svm": {"target": "grade", "model": "svm", "model__kernel": "linear"},
    "own estimator": {"target": "subtype", "model": LogisticRegression(C=0.1)},
    "cox": SURVIVAL | {"model": "cox", "harmonize": "combat_nonparametric"},
    "cox lasso": SURVIVAL | {"model": "cox", "model__l1_ratio": 1.0, "model__alpha": 0.02},
    "regression": {
        "target": "age",
        "task": "regression",
        "model": "linear",
        "data__clinical": ["sex", "idh"],
    },
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_predictions_follow_from_coefficients_and_features_alone(name, tcga, tmp_path):
    settings = CLINICAL | VARIATIONS[name]
    assert_recomputed(write_tables(train(tcga, **settings), tmp_path), ["train"])


def test_an_image_study_with_a_cnn_is_recomputed_and_leaks_no_training_score(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv").drop_duplicates("patient_id")[:28]
    results = train(
        table,
        **{"data": "lung_nodule", "target": "malignancy", "segmenter": "manual", "budget": "quick"},
        **{"data__clinical": ["texture"], "model": "logistic", "model__C": 1e-4, "deep__folds": 2},
        **{"validation": "holdout", "validation__folds": 2, "reproducibility": "none"},
        **{"deep__epochs": 1, "deep__crop_voxels": 16, "deep__width": 4, "features__ith": None},
        groups__only=["deep", "clinical"],
    )
    assert_recomputed(write_tables(results, tmp_path), ["test"])
    scores = read(tmp_path, "features").set_index("case_id")["deep.cnn_malignancy"]
    assert set(scores.dropna().index) == set(results.cases.query("split == 'test'")["case_id"])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"target": "idh", "model": "tree"}, "not a linear model"),
        (SURVIVAL | {"model": "cox", "model__ranks": True, "model__alpha": 0.1}, "model.ranks"),
    ],
)
def test_a_model_that_is_not_linear_gets_a_reason_and_no_formula(settings, reason, tcga, tmp_path):
    out = train(tcga, **settings).save(tmp_path / "run")
    assert not (out / "tables" / "coefficients.csv").exists()
    assert reason in (out / "report.html").read_text("utf-8")


def transformed(values):
    """radnet's scaling, as the manual defines it."""
    low, median, high = np.percentile(values, (25, 50, 75))
    return np.arcsinh((values - median) / (2 * (high - low) / 1.3489795))


@pytest.mark.parametrize(
    ("settings", "fit"),
    [
        (
            {"target": "idh", "model": "logistic", "model__C": 1e9},
            lambda rows: smf.logit("mutant ~ x + female", rows).fit(disp=False),
        ),
        (
            SURVIVAL | {"model": "cox", "model__alpha": 0},
            lambda rows: smf.phreg("os_days ~ x + female", rows, status="dead", ties="efron").fit(),
        ),
    ],
)
def test_a_plain_fits_ratios_and_intervals_are_those_of_statsmodels(settings, fit, ucsf):
    given = {"data__features": [SHAPE], "data__clinical": ["sex"]}
    effects = train(ucsf, **given, **settings).tables["effects"]
    x = transformed(ucsf[SHAPE])
    reference = fit(
        ucsf.assign(x=x, female=1 * (ucsf["sex"] == "F"), mutant=1 * (ucsf["idh"] == "mutant"))
    )
    expected = np.column_stack([reference.params, reference.conf_int()])[-2:]
    start, end = (x[ucsf[SHAPE] == effects[name][0]].iloc[0] for name in ("from", "to"))
    expected = np.exp(expected * [[end - start], [1]])
    np.testing.assert_allclose(effects[["unshrunk", "low", "high"]], expected, rtol=1e-5)
    # Calibration changes every coefficient by one factor.
    factors = np.log(effects["value"]) / np.log(effects["unshrunk"])
    assert factors[0] == pytest.approx(factors[1], rel=0.02)


def test_cases_of_one_patient_do_not_narrow_an_interval(ucsf):
    given = {
        "data__features": [SHAPE],
        "target": "idh",
        "model": "logistic",
        "model__C": 1e9,
    }
    once = ucsf.assign(patient_id=ucsf["case_id"])
    thrice = pd.concat([once] * 3).assign(case_id=range(3 * len(once)))
    first, second = (train(table, **given).tables["effects"].iloc[0] for table in (once, thrice))
    assert second["high"] / second["low"] == pytest.approx(first["high"] / first["low"], rel=0.1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"select": "anova", "model__C": 1e9}, "selected"), ({}, "penalty")],
)
def test_there_is_no_interval_after_a_selection_or_a_penalty(settings, reason, ucsf):
    results = train(ucsf, target="idh", model="logistic", data__features=[SHAPE], **settings)
    effects = results.tables["effects"]
    assert "low" not in effects and reason in effects["note"][0]


def test_the_formula_as_printed_gives_the_models_log_odds(ucsf):
    given = {"data__features": [SHAPE, "original_glcm_Idmn"], "model": "logistic", **CLINICAL}
    results = train(ucsf, target="idh", **given)
    names = {"asinh": np.arcsinh, **ucsf}
    for line in (block for block in formula(results.report) if " = " in str(block)):
        line = " ".join(line.split()).lower().replace("rad-score", "rad_score")
        line = re.sub(r"\[sex is (.*?)\]", r"(sex.str.lower() == '\1')", line)
        line = line.replace("\N{MINUS SIGN}", "-").replace("\N{MULTIPLICATION SIGN}", "*")
        exec(line, names := {name.lower(): value for name, value in names.items()})
    np.testing.assert_allclose(
        names["score"], logit(results.predictions["prob_idh_mutant"]), atol=1e-3
    )


def rulers(figure):
    """What a reader sees of a nomogram: each line's name, and its labels with their places."""
    (axes,) = figure.axes
    names = [label.get_text().replace("\n", " ") for label in axes.get_yticklabels()]
    lines = {name: {} for name in names}
    for text in axes.texts:
        at, row = text.get_position()
        lines[names[round(row)]][text.get_text()] = at
    return lines


def value_at(ruler, place):
    """On a ruler whose steps are equal."""
    return np.polyval(np.polyfit(list(ruler.values()), list(map(float, ruler)), 1), place)


@pytest.mark.parametrize(
    ("settings", "scale", "column", "straighten"),
    [
        ({"target": "idh", "model": "logistic"}, "Probability of mutant", "prob_idh_mutant", logit),
        (
            SURVIVAL | {"model": "cox", "horizons": [365]},
            "No event by 365",
            "survival_os_days_365",
            lambda share: np.log(-np.log(share)),
        ),
        (
            {
                "target": "os_days",
                "task": "regression",
                "model": "linear",
                "data__ignore": ["dead"],
            },
            "Predicted os_days",
            "predicted_os_days",
            np.asarray,
        ),
    ],
)
def test_reading_the_nomogram_gives_the_models_prediction(
    settings, scale, column, straighten, ucsf
):
    results = train(ucsf, data__features=[SHAPE], **CLINICAL, **settings)
    lines, random = rulers(results.plot("nomogram")), np.random.default_rng(0)
    names = {"age": "age", "sex": "sex", "sphericity": SHAPE}
    read_off = pd.DataFrame({name: random.choice(list(lines[name]), 30) for name in names})
    points = sum(value_at(lines["Points"], read_off[name].map(lines[name])) for name in names)
    patients = read_off.rename(columns=names).assign(case_id=range(30))
    with warnings.catch_warnings(action="ignore"):
        predicted = results.model.predict(patients)[column]
    totals = value_at(lines["Total points"], list(lines[scale].values()))
    line = np.polyfit(totals, straighten(np.array(list(lines[scale]), float)), 1)
    np.testing.assert_allclose(np.polyval(line, points), straighten(predicted), atol=1e-6)


@pytest.fixture(scope="module")
def paper(tcga, tmp_path_factory):
    """The classic design, with names that would be markup or a formula."""
    table = tcga.rename(columns={"sex": "<b>sex$"})
    results = train(
        table,
        **{"target": "idh", "data__clinical": ["age", "<b>sex$"], "select": "lasso"},
        **{"model": "logistic", "baselines": ["lda"], "harmonize": "combat"},
        **{"validation": "holdout", "validation__folds": 2, "incremental": "default"},
    )
    return results, results.save(tmp_path_factory.mktemp("paper") / "run")


def test_a_saved_run_is_recomputed_and_its_rad_score_leads_through_the_nomogram(paper):
    results, out = paper
    assert_recomputed(out, ["test"])
    lines, terms = rulers(results.plot("nomogram")), read(out, "coefficients")
    age = terms[terms["site"].isna()].set_index("feature").loc["age"]
    (rad_score, at), (years, age_at) = (
        next(iter(lines[name].items())) for name in ("Rad-score", "age")
    )
    commonest = terms.query("term == 'level'")["level"].iloc[0]
    sex_at = next(line[commonest] for line in lines.values() if commonest in line)
    score = float(rad_score) + age.coefficient * np.arcsinh((float(years) - age.centre) / age.scale)
    shown = lines["Probability of mutant"]
    totals = value_at(lines["Total points"], list(shown.values()))
    line = np.polyfit(totals, logit(np.array(list(shown), float)), 1)
    points = value_at(lines["Points"], [at, age_at, sex_at]).sum()
    assert np.polyval(line, points) == pytest.approx(score, abs=1e-6)


def test_the_lassos_path_is_scikit_learns_and_ends_in_the_models_features(ucsf):
    table = ucsf.iloc[:, :19]
    tables = train(table.drop(columns="age"), target="idh", model="logistic", select="lasso").tables
    path = tables["lasso_path"]
    kept = path.query("chosen and coefficient != 0")["feature"]
    assert {*kept, "intercept"} == set(tables["coefficients"]["feature"])
    inputs = table.filter(like="original").apply(transformed)
    penalty = path["penalty"].unique()[4]
    reference = Lasso(penalty, tol=1e-8).fit(inputs / inputs.std(ddof=0), table["idh"] == "mutant")
    found = path[path["penalty"] == penalty].set_index("feature")["coefficient"]
    np.testing.assert_allclose(found.reindex(inputs.columns).fillna(0), reference.coef_, atol=1e-3)


def assert_legend_has_the_areas(figure):
    axes = figure.axes[0]
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    for label, line in zip(labels, axes.lines[1:], strict=True):
        assert f": {np.trapezoid(line.get_ydata(), line.get_xdata()):.3f} (" in label
    return labels


def test_roc_legends_give_each_curves_area_and_the_interval_of_the_metrics(paper):
    results, _ = paper
    row = results.metrics.query("metric == 'auc' and model == 'logistic' and split == 'test'")
    text = "{:.3f} ({:.3f} to {:.3f})".format(*row[["value", "low", "high"]].iloc[0])
    assert assert_legend_has_the_areas(results.plot("roc_cohorts"))[1] == f"Held-out test: {text}"
    models = assert_legend_has_the_areas(results.plot("roc_models"))
    assert models[0] == f"logistic: {text}"
    assert {"lda", "clinical alone"} < {label.split(":")[0] for label in models}


@pytest.mark.parametrize(
    "settings", [{"target": "subtype", "model": "lda"}, SURVIVAL | {"model": "cox"}]
)
def test_the_roc_of_several_classes_or_of_survival_has_the_reported_area(settings, tcga):
    table = tcga.iloc[:, :12].join(tcga[["subtype", "os_days", "dead"]])
    results = train(table, **settings, validation="holdout", validation__folds=2)
    assert len(assert_legend_has_the_areas(results.plot("roc_cohorts"))) == 2


def test_the_flow_accounts_for_every_case(paper, tcga):
    results, _ = paper
    text = " ".join(" ".join(one.get_text() for one in results.plot("flow").axes[0].texts).split())
    held = tcga[tcga["case_id"].isin(results.predictions.query("split == 'test'")["case_id"])]
    mutant = (held["idh"] == "mutant").sum()
    assert f"167 cases Excluded: 19 no outcome (n = {tcga['idh'].isna().sum()})" in text
    assert "Analysed 148 cases" in text
    assert f"Held-out test {len(held)} cases idh: mutant (n = {mutant})" in text


def test_every_figure_is_one_or_two_columns_wide_with_editable_text(paper, demo_run):
    assert paper[0].plot("lasso_path").get_figwidth() * 25.4 == pytest.approx(174)
    pictures = list(demo_run.glob("figures/*.png"))
    assert len(pictures) > 15
    for path in pictures:
        with Image.open(path) as picture:
            assert round(picture.width / picture.info["dpi"][0] * 25.4) in (84, 174), path.name
            assert round(picture.info["dpi"][0]) == 300
        assert "<text" in path.with_suffix(".svg").read_text("utf-8")
        pdf = path.with_suffix(".pdf").read_bytes()
        assert b"/CIDFontType2" in pdf and b"/Type3" not in pdf


def word_text(out):
    """Paragraphs and tables, read from the file's XML without python-docx."""
    with zipfile.ZipFile(out / "manuscript.docx") as file:
        (body,) = ElementTree.fromstring(file.read("word/document.xml"))

    def text(element):
        return "".join(part.text or "" for part in element.iterfind(".//{*}t"))

    tables = [
        [[text(cell) for cell in row.iterfind("{*}tc")] for row in table.iterfind("{*}tr")]
        for table in body.iterfind("{*}tbl")
    ]
    return [text(paragraph) for paragraph in body.iterfind("{*}p")], tables


def test_word_has_the_methods_and_the_numbers_of_the_page(paper, demo_run):
    results, out = paper
    paragraphs, tables = word_text(out)
    assert any("harmonised by ComBat" in text and "age and <b>sex$" in text for text in paragraphs)
    rows = results.metrics.query("metric == 'auc' and model == 'logistic'")
    cells = [f"{row.value:.3f} ({row.low:.3f} to {row.high:.3f})" for row in rows.itertuples()]
    assert any(["AUC", *cells] in table for table in tables)
    assert not any(text.startswith("Figure") for text in paragraphs)
    assert any(text.startswith("Figure 1. Flow") for text in word_text(demo_run)[0])
    assert not any("TCGA-" in cell for table in tables for row in table for cell in row)
    assert [len(table) - 1 for table in tables[-3:]] == [30, 27, 58]


def metrics_answers(out):
    return {int(row[0]): row[3] for row in word_text(out)[1][-3][1:]}


def test_metrics_says_yes_only_to_what_the_run_shows(paper, demo_run):
    assert sum(weight for _, weight in ITEMS) == pytest.approx(1, abs=1e-3)
    table, images = metrics_answers(paper[1]), metrics_answers(demo_run)
    yes = {15, 18, 20, 21, 22, 24, 25, 26}
    assert {item for item, answer in table.items() if answer == "Yes"} == yes
    assert (table[17], table[27]) == ("Not applicable", "Not in this run")
    yes = yes - {15} | {8, 9, 10, 12, 13, 17}
    assert {item for item, answer in images.items() if answer == "Yes"} == yes
    assert {images[item] for item in (1, 2, 3, 5, 6, 7, 28, 29, 30)} == {"For the author"}
