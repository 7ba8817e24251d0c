"""The pages in a real browser."""

import numpy as np

from tests.support import planted, radnet, read, train_table, write_table

HOSTILE = ["<script>alert(1)</script>", "../../up", "=cmd|x", "$a_b$ & #1?"]


def test_the_report_and_a_patients_page_work_offline(visit, demo_run):
    text = visit(demo_run / "report.html").inner_text("body")
    for title in ("What the model adds", "Reproducibility", "Leakage audit", "TRIPOD+AI", "CLEAR"):
        assert title in text
    assert "nan" not in text.split() and "None" not in text.replace("None of", "").split()
    assert "Automatic mask" in visit(next((demo_run / "reports").iterdir())).inner_text("body")
    figures = {path.name for path in (demo_run / "figures").iterdir()}
    assert {
        f"{name}_grade.{kind}" for name in ("roc", "force") for kind in ("svg", "png")
    } < figures


def test_folded_tables_are_printed(visit, demo_run):
    page = visit(demo_run / "report.html")
    shown = "[...document.querySelectorAll('details table')].map(table => table.checkVisibility())"
    assert set(page.evaluate(shown)) == {False}
    page.emulate_media(media="print")
    assert set(page.evaluate(shown)) == {True}


def test_users_text_stays_text_and_nothing_leaves_out(visit, tmp_path):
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
    assert HOSTILE[0] in visit(out / "report.html").inner_text("body")
    assert f"Case {HOSTILE[0]}" in visit(next((new / "reports").glob("*script*"))).inner_text(
        "body"
    )
    for written in (*out.rglob("*.csv"), *new.glob("*.csv")):
        content = written.read_text(encoding="utf-8")
        assert not any(start + "=cmd" in content for start in ("\n", ",", '"')), written
