"""The commands, Python examples and links in the README, the manual and the docstrings."""

import doctest
import re
import shlex
import shutil

import pandas as pd
import pytest

import radnet
from radnet.cli import COMMANDS, main
from radnet.settings.compose import compose, parse_settings
from tests.support import LEAN, ROOT, SMALL_DEMO, located, read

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
        if "--config-dir" in words:
            continue  # test_extending.py runs it.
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


@pytest.fixture(scope="module")
def example_files(shared_data, tmp_path_factory):
    """The files that docs/api.md describes, from real data."""
    folder = tmp_path_factory.mktemp("examples")
    table = pd.read_csv(shared_data / "tables" / "ucsf_glioma.csv").iloc[:, :35].drop(columns="idh")
    table = table.sample(frac=1, random_state=0)
    table[:120].to_csv(folder / "features.csv", index=False)
    table[120:200].to_csv(folder / "other_hospital.csv", index=False)
    nodules = located(shared_data / "lung_nodule" / "cohort.csv", 24)
    nodules.to_csv(folder / "nodules.csv", index=False)
    for name in ("ct", "mask"):
        shutil.copy(nodules[name][0], folder / f"{name}.nii.gz")
    (folder / "Params.yaml").write_text("setting: {binWidth: 25}")
    lean = {"explain": "none", "figures": False, "workers": 1}
    radnet.train(
        folder / "features.csv", target="grade", model="logistic", out=folder / "runs" / "a", **lean
    )
    return folder


@pytest.fixture
def beside_examples(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "here"))


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/tutorial.md"])
def test_the_python_of_a_page_runs(page, beside_examples):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    names = {}
    for block in blocks:
        exec(block, names)
    assert isinstance(names["results"], radnet.Results)


@pytest.mark.parametrize("name", [name for name in radnet.__all__ if not name.endswith("Error")])
def test_each_public_name_is_in_the_reference_and_its_examples_hold(name, beside_examples):
    assert f"radnet.{name}" in (ROOT / "docs" / "api.md").read_text("utf-8")
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(
        getattr(radnet, name), globs={"radnet": radnet, "pd": pd}
    ):
        runner.run(test)
    assert runner.tries and not runner.failures
