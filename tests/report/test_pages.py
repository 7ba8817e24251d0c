"""The pages in a real browser."""

import shutil
from urllib.parse import unquote

import numpy as np
import pytest

from tests.support import planted, radnet, read, train_table, write_table

HOSTILE = ["<script>alert(1)</script>", "../../up", "=cmd|x", "$a_b$ & #1?"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def opened(browser, path):
    """The page's text, having seen that it is whole, quiet and needs nothing else."""
    page, complaints, requests = browser.new_page(viewport={"width": 1100, "height": 900}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(what))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("document.scripts.length") == 0
    for link in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        if link.startswith("#"):
            assert page.locator(link).count() == 1
        else:
            assert (path.parent / unquote(link)).is_file()
    return page.inner_text("body")


def test_the_report_and_a_patients_page_work_offline(browser, demo_run):
    text = opened(browser, demo_run / "report.html")
    for title in ("What the model adds", "Reproducibility", "Leakage audit", "TRIPOD+AI", "CLEAR"):
        assert title in text
    assert "nan" not in text.split() and "None" not in text.replace("None of", "").split()
    assert "Automatic mask" in opened(browser, next((demo_run / "reports").iterdir()))
    figures = {path.name for path in (demo_run / "figures").iterdir()}
    assert {
        f"{name}_grade.{kind}" for name in ("roc", "force") for kind in ("svg", "png")
    } < figures


def test_folded_tables_are_printed(browser, demo_run):
    page = browser.new_page()
    page.goto((demo_run / "report.html").as_uri())
    shown = "[...document.querySelectorAll('details table')].map(table => table.checkVisibility())"
    assert set(page.evaluate(shown)) == {False}
    page.emulate_media(media="print")
    assert set(page.evaluate(shown)) == {True}


def test_users_text_stays_text_and_nothing_leaves_out(browser, tmp_path):
    table, outcome = planted(60, 4, classes=3)
    table = table.rename(columns={"f0": HOSTILE[0], "f1": HOSTILE[3]})
    path = write_table(tmp_path / "t.csv", table, outcome, site=np.resize(HOSTILE[:2], 60))
    table = read(tmp_path, "t").assign(outcome=np.array(HOSTILE[:3])[outcome])
    table.loc[:3, "case_id"] = HOSTILE
    table.assign(split=["test"] * 15 + ["train"] * 45).to_csv(path, index=False)
    out, new = tmp_path / "deep" / "run", tmp_path / "deep" / "new"
    assert train_table(path, out, "figures=true", "explain=default", "incremental=default") == 0
    assert radnet("predict", checkpoint=out, input=path, out=new) == 0
    assert sorted(p.name for p in (*tmp_path.iterdir(), *out.parent.iterdir())) == [
        "deep",
        "new",
        "run",
        "t.csv",
    ]
    assert HOSTILE[0] in opened(browser, out / "report.html")
    assert f"Case {HOSTILE[0]}" in opened(browser, next((new / "reports").glob("*script*")))
    for written in (*out.rglob("*.csv"), *new.glob("*.csv")):
        content = written.read_text(encoding="utf-8")
        assert not any(start + "=cmd" in content for start in ("\n", ",", '"')), written
