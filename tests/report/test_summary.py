"""What a report's first screen says, and what its figures and tables offer."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest

import radnet as package
from tests.support import followed, planted, read, train_table, write_table

LEAN = {"reproducibility": "none", "explain": "none", "figures": False, "workers": 1}


def answers(page):
    return dict(
        zip(
            *(page.locator(f".answers {tag}").all_inner_texts() for tag in ("dt", "dd")),
            strict=True,
        )
    )


def test_the_first_screen_counts_the_held_out_cases_as_the_predictions_do(visit, demo_run):
    page = visit(demo_run / "report.html")
    said, held_out = answers(page), read(demo_run, "predictions").query("split == 'test'")
    assert said["How well"].startswith(f"In the held-out test ({len(held_out)} cases")
    for name, rows in held_out.groupby("true_grade"):
        assert (
            f"{(rows['predicted_grade'] == name).sum()} of {len(rows)} {name}" in said["How well"]
        )
    assert "The positive class of grade is" in said["What is predicted"]
    assert "internal validation" in said["How far to trust it"]
    assert page.locator(".answers dt", has_text="trust").bounding_box()["y"] < 900
    tiles = page.locator(".gallery figure")
    assert tiles.count() == tiles.locator("a > img").count() == len(read(demo_run, "cases"))


def test_each_figure_and_table_has_its_download_and_the_report_prints(visit, demo_run):
    page = visit(demo_run / "report.html")
    figures = page.locator("figure:not(.gallery *)")
    assert figures.count() == figures.locator("a[href$='.png']").count() > 10
    assert page.locator("table").count() == page.locator("p.downloads a").count() > 10
    link = page.locator("p.downloads a").first.get_attribute("href")
    table = pd.read_csv(io.BytesIO(base64.b64decode(link.partition(",")[2])))
    assert table["Cases"].sum() == 24 and set(table["data"]) == {"synthetic"}
    # The width of A4 inside its margins.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
    assert page.pdf(format="A4").count(b"/Type /Page\n") > 5


@pytest.mark.parametrize(("decisive", "answer"), [("f0", "Yes."), ("age", "No")])
def test_the_baselines_answer_follows_where_the_signal_is(tmp_path, decisive, answer):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(160, 3)), columns=["f0", "f1", "age"])
    table = table.assign(
        case_id=range(160), y=(table[decisive] > random.normal(0, 0.5, 160)).astype(int)
    )
    own = {"incremental__parts": ["clinical"], "incremental__refit_primary": True}
    results = package.train(
        table, target="y", model="logistic", data__clinical=["age"], **own, **LEAN
    )
    said = re.search(r"baselines\?</strong><br>(.*?)</p>", results._repr_html_())[1]
    assert said.startswith(answer) and "clinical alone" in said


@pytest.mark.filterwarnings("ignore:This model", "ignore:time looks like")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"event": "dead", "model": "cox"}, ["time (the time to an event)", "The hazard ratio of"]),
        (
            {"task": "regression", "model": "linear", "validation": "cv", "data__ignore": ["dead"]},
            ["time (a number)", "Its mean error is", "no separate test set"],
        ),
        ({"event": "dead", "model": "cox", "validation": "none"}, ["nothing here says how well"]),
    ],
)
def test_the_first_screen_suits_the_kind_of_study(settings, expected):
    table, truth, _ = followed(80, 3)
    table = table.assign(case_id=range(80), time=truth[:, 0], dead=truth[:, 1].astype(int))
    page = package.train(table, target="time", incremental="none", **settings, **LEAN)._repr_html_()
    assert all(text in page for text in expected) and "AUC of 0.5" not in page


def test_the_stability_picture_has_the_importance_plots_rows_and_the_sentences_features():
    table, outcome = planted(120, 12, effect=2)
    table = table.assign(twin=table["f0"] + 0.01 * table["f5"], case_id=range(120), y=outcome)
    settings = LEAN | {"explain": "default", "incremental": "none"}
    results = package.train(table, target="y", model="logistic", **settings)
    importance, stability = (results.plot(name).axes[0] for name in ("importance", "stability"))
    names = [label.get_text() for label in stability.get_yticklabels()]
    assert names == [label.get_text() for label in importance.get_yticklabels()][: len(names)]
    holding, _ = stability.containers
    assert [bar.get_width() for bar in holding] == [b.get_width() for b in importance.patches[:2]]
    assert {re.sub("twin", "f0", name) for name in names[:2]} == {"f0 (+1\xa0similar)", "f1"}
    assert "2 usually stay important" in results._repr_html_()


def test_without_figures_the_text_promises_none(visit, tmp_path):
    path = write_table(tmp_path / "t.csv", *planted(60, 4))
    given = "explain=default", "incremental=default", "validation=repeated", "validation.repeats=2"
    assert train_table(path, tmp_path / "out", *given) == 0
    page = visit(tmp_path / "out" / "report.html")
    text = page.locator("body").text_content().rpartition("\nChecklists\n")[0]
    assert not re.findall(r"\bplots?\b|\bdiagram|figures/|Each dot|\bPNG", text, re.IGNORECASE)
    assert page.locator("h2 + h2, h3 + h3, h3 + h2").count() == 0
    assert "mean absolute contribution" in text and not (tmp_path / "out" / "figures").exists()
