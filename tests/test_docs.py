"""The commands and links in the README and the manual."""

import re
import shlex
from pathlib import Path

import pytest

from radnet.cli import COMMANDS, main
from radnet.settings.compose import compose, parse_settings
from tests.support import LEAN, SMALL_DEMO, located, read

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("checkpoints/*/*.md")),
]


def commands(page):
    """The arguments of each radnet command in a page's code blocks."""
    blocks = "\n".join(page.read_text(encoding="utf-8").split("```")[1::2]).replace("\\\n", " ")
    blocks = re.sub(r"^python (train|predict)\.py", r"radnet \1", blocks, flags=re.M)
    lines = [shlex.split(line, comments=True) for line in re.findall("^radnet .*", blocks, re.M)]
    return [line[1:] for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere_and_commands_have_valid_settings(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text("utf-8"))
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for command, *words in commands(page):
        assert command in COMMANDS
        sweep = "-m" in words
        # Of a sweep, the first job.
        given = [re.sub(r"(=[^[,]+|\]),.*", r"\1", w) if sweep else w for w in words if w != "-m"]
        values = compose(command, [w for w in given if not w.startswith("ablation=")])
        parse_settings(command, values)


def test_the_readmes_commands_run_at_a_small_budget(demo_run, shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = located(shared_data / "lung_nodule" / "cohort.csv", 44)
    table[:40].drop(columns="mask").to_csv("cohort.csv", index=False)
    table[40:][["case_id", "ct"]].to_csv("new_patients.csv", index=False)
    ran = commands(ROOT / "README.md")
    for command, *words in ran:
        small = {"predict": ["workers=1"], "summarize": []}.get(command, LEAN)
        if command == "train":
            own = any(word.startswith("data=") for word in words)
            small = [
                *small,
                *(["budget=quick", "validation.folds=2", "deep=none"] if own else SMALL_DEMO),
            ]
        assert main([command, *words, *small]) == 0, (command, words)
    assert {line[0] for line in ran} == {"train", "predict", "check", "summarize"}
    assert (
        read(tmp_path / "results" / "a", "predictions")["prob_malignancy_benign"].notna().sum() == 4
    )
