import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from radnet.cli import COMMANDS, main
from radnet.cli.commands import run_job
from radnet.cohort.outcome import Classes
from radnet.evaluation.factors import JobComparison, JobPredictions, comparable
from radnet.evaluation.scored import Scored
from radnet.files import folder_digests
from tests.faults import TINY_DEMO, spied
from tests.support import planted, read, train_table, write_table

TABLE = ["data=table", "data.table=cohort.csv", "target=outcome", "model=logistic"]


def summarize(sweep):
    return main(["summarize", f"sweep={sweep}", "overwrite=true"])


def states(sweep):
    summarize(sweep)
    return read(sweep / "summary", "jobs")["state"].tolist()


def entry(job, truth, risk, rows=slice(None), patients=None, **factors):
    ids = np.array([f"c{number}" for number in range(len(truth))])
    scored = Scored(
        *("m", Classes("outcome", ("no", "yes")), "cv", ids, ids if patients is None else patients),
        *(0 * truth, truth, (risk > 0.5).astype(int), np.column_stack([1 - risk, risk]), 0 * truth),
    ).take(rows)
    return JobPredictions(job, factors, scored, pd.Series(scored.truth, scored.ids), frozenset())


def test_effects_are_means_over_matched_pairs_on_the_cases_that_both_have():
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    jobs = [(a, b, seed) for a in "xy" for b in "uv" for seed in "01"][:-1]
    risks = {job: random.random(60) + 0.3 * truth for job in jobs}
    # One job of seed 0 lost ten cases.
    entries = [
        entry(n, truth, risks[a, b, seed], slice(0 if n else 10, None), a=a, b=b, seed=seed)
        for n, (a, b, seed) in enumerate(jobs)
    ]
    first = {"0": 10, "1": 0}
    auc = {j: roc_auc_score(truth[first[j[2]] :], risks[j][first[j[2]] :]) for j in jobs}
    found = JobComparison(entries, 0)
    effects = found.effects().set_index("factor")
    gains = [auc["y", b, s] - auc["x", b, s] for b, s in ("u0", "u1", "v0")]
    assert list(effects.index) == ["a", "b"] and effects.loc["a", "pairs"] == 3
    assert effects.loc["a", "difference"] == pytest.approx(np.mean(gains))
    means = pd.Series(auc).groupby(level=[0, 1]).mean().sort_values(ascending=False)
    assert list(found.ranking().index) == list(means.index)
    assert found.ranking()["auc"].tolist() == pytest.approx(means.tolist())
    assert found.dropped == 10 and found.lacks_seeds


def test_intervals_cover_no_effect_though_patients_have_several_cases_and_seeds_repeat_them():
    covered = []
    patients, truth = np.repeat(np.arange(50).astype(str), 3), np.repeat(np.arange(50) % 2, 3)
    for trial in range(100):
        random = np.random.default_rng(trial)
        shared = truth + random.normal(size=50).repeat(3)
        risks = {model: shared + random.normal(size=50).repeat(3) for model in "ab"}
        entries = [
            entry(0, truth, risks[model], rows, patients, model=model, seed=seed)
            for model in "ab"
            for seed, rows in (("0", slice(12, None)), ("1", slice(-12)))
        ]
        effect = JobComparison(entries, trial).effects().iloc[0]
        covered.append(effect["low"] < 0 < effect["high"])
    assert 0.89 <= np.mean(covered) < 1


def leads_of(entries, seed=0):
    found = JobComparison(entries, seed)
    return found.leads(list(found.ranking().index))


def test_the_best_of_eight_equal_settings_is_seldom_called_better_than_any():
    """Unadjusted intervals would find it better than some other setting about half the time."""
    truth, adjusted, unadjusted = np.arange(60) % 2, [], []
    for trial in range(40):
        random = np.random.default_rng(trial)
        shared = truth + random.normal(size=60)
        entries = [entry(n, truth, shared + random.normal(size=60), a=str(n)) for n in range(8)]
        ranking = (found := JobComparison(entries, trial)).ranking()
        adjusted.append(found.leads(list(ranking.index))["clear"].any())
        unadjusted.append((ranking["against_best_high"] < 0).any())
    assert np.mean(adjusted) <= 0.1 and np.mean(unadjusted) >= 0.3


def test_a_lead_is_clear_unless_it_comes_from_one_lucky_seed():
    random, truth = np.random.default_rng(0), np.arange(400) % 2

    def leads(*effects):
        return leads_of(
            [
                entry(0, truth, effect * truth + random.normal(size=400), model=name, seed=str(n))
                for name, own in (("a", effects), ("b", (0.3,) * 3))
                for n, effect in enumerate(own)
            ]
        ).iloc[0]

    steady, lucky = leads(0.8, 0.8, 0.8), leads(3, 0.3, 0.3)
    assert steady["lead"] == pytest.approx(lucky["lead"], abs=0.05)
    assert steady["clear"] and not lucky["clear"]


def test_jobs_on_another_cohort_or_with_other_classes_stand_apart():
    truth, risk = np.arange(40) % 2, np.linspace(0, 1, 40)
    entries = [
        entry(0, truth, risk, slice(20)),
        entry(1, truth, risk, slice(20, None)),
        entry(2, 1 - truth, risk, slice(20)),
        entry(3, truth, risk, slice(2, 20)),
    ]
    assert [[one.job for one in group] for group in comparable(entries)] == [[0, 3], [1], [2]]


def test_a_summary_ranks_by_cross_validation_and_keeps_the_failed_jobs(tmp_path):
    table, outcome = planted(90, 2, effect=0)
    held_out = np.arange(90) >= 60
    table["f0"] += 2 * outcome * ~held_out
    table["f1"] += 9 * outcome * held_out
    cohort = write_table(
        tmp_path / "c.csv", table, outcome, split=np.where(held_out, "test", "train")
    )
    sweep = tmp_path / "a sweep"
    assert train_table(cohort, sweep, "-m", "groups.only=[f1],[<b>],[f0]") == 2
    assert summarize(sweep) == 1
    aucs = {n: read(sweep / n, "metrics").query("metric == 'auc'").set_index("split") for n in "02"}
    assert aucs["0"].loc["test", "value"] > aucs["2"].loc["test", "value"]
    ranking = read(sweep / "summary", "ranking")
    assert ranking["factor_groups.only"].tolist() == ["[f0]", "[f1]"]
    assert ranking["auc"].tolist() == pytest.approx([aucs[n].loc["cv", "value"] for n in "20"])
    failed = read(sweep / "summary", "jobs").iloc[1]
    assert failed["state"] == "failed" and "<b>" in failed["message"]
    page = (sweep / "summary" / "report.html").read_text()
    verdict = read(sweep / "summary", "verdict").iloc[0]
    assert verdict["winner"] == "groups.only=[f0]" and verdict["clear"]
    assert verdict["lead"] == pytest.approx(-ranking["auc"].diff().iloc[1])
    assert "The lead is more than noise" in page
    assert "optimistic" in page and "[&lt;b&gt;]" in page and "[<b>]" not in page
    assert main(["summarize", f"sweep={sweep}"]) == main(["summarize", f"sweep={tmp_path}"]) == 2


def test_a_summary_agrees_with_metrics_for_chains_classes_repeats_and_patients(tmp_path):
    table, outcome = planted(90, 3, classes=3)
    columns = {"outcome_2": np.where(table["f2"] > 0, "=a", "1"), "patient_id": np.arange(90) // 2}
    cohort = write_table(tmp_path / "c.csv", table, outcome, **columns)
    repeated = ["validation=repeated", "validation.repeats=3", "inner_folds=2"]
    targets = ["target=[outcome,outcome_2]", "model.C=0.01,1"]
    assert train_table(cohort, tmp_path / "s", "-m", *targets, *repeated) == 0
    assert summarize(tmp_path / "s") == 0
    ranking = read(tmp_path / "s" / "summary", "ranking")
    assert sorted(ranking["target"]) == ["outcome", "outcome", "outcome_2", "outcome_2"]
    for row in ranking.itertuples():
        own = read(tmp_path / "s" / str(row.jobs), "metrics").set_index(["target", "metric"])
        expected = own.loc[(row.target, "auc"), ["value", "low", "high"]].tolist()
        assert [row.auc, row.low, row.high] == pytest.approx(expected)
    cohort.unlink()
    (tmp_path / "s" / "1" / "predictions.csv").unlink()
    assert states(tmp_path / "s") == ["finished", "unreadable"]


def test_a_sweep_resumes_but_never_replaces_or_mixes_results_unasked(tmp_path, monkeypatch, capsys):
    cohort, out = write_table(tmp_path / "c.csv", *planted(40, 3)), tmp_path / "s"

    def sweep(*overrides):
        return train_table(cohort, out, "-m", "validation=none", *overrides)

    def stop_second_job(command, settings):
        if settings.seed == 1:
            raise KeyboardInterrupt
        return run_job(command, settings)

    with monkeypatch.context() as patch:
        patch.setattr("radnet.cli.sweeps.run_job", stop_second_job)
        assert sweep("seed=0,1,2") == 130
    assert states(out) == ["finished", "unfinished", "not started"]
    before, written = folder_digests(out), (out / "0" / "run.json").stat().st_mtime_ns
    assert sweep("seed=3,4") == 2
    original = cohort.read_text()
    cohort.write_text(original.replace("c000", "other"))
    assert sweep("seed=0,1,2") == 2 and "other settings or files" in capsys.readouterr().err
    assert folder_digests(out) == before
    cohort.write_text(original)
    assert sweep("seed=0,1,2") == 0 and (out / "0" / "run.json").stat().st_mtime_ns == written
    shutil.rmtree(out / "2")
    assert states(out) == ["finished", "finished", "failed"]
    # The old results of a job that now fails must not pass for its new settings'.
    assert sweep("model.C=-1,1", "overwrite=true") == 2
    assert states(out) == ["failed", "finished"]


def test_twelve_jobs_side_by_side_segment_and_extract_each_case_once(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    network = ["segmenter.steps=60", "segmenter.patch=16", "segmenter.filters=[8,16,16]"]
    grid = ["model=logistic,svm", "model.C=0.1,1,10", "balance=none,weights"]
    launcher = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    done, writes = spied(tmp_path, *TINY_DEMO, *network, *grid, *launcher, "cache=cache", "out=s")
    assert done.returncode == 0, done.stderr
    assert states(tmp_path / "s") == ["finished"] * 12
    entries = [re.search(r"cache/\.partial/(\w+)/\.(\w+)", path) for *_, path in writes]
    computed = Counter(found.groups() for found in entries if found)
    stages = Counter(stage for stage, _ in computed)
    assert set(computed.values()) == {1}
    assert (
        stages["prepared_scans"] == stages["automatic_masks"] == 8
        and stages["features"] % 8 == 0 < stages["features"]
    )
    # Two jobs with a worker each, one of which may find everything in the cache.
    assert len({process for process, *_ in writes}) in (3, 4)
    assert {threads for _, threads, _ in writes} == {"1"}


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_killed_job_does_not_lose_the_others_of_a_launcher(tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    write_table(tmp_path / "cohort.csv", *planted(40, 3))
    sweep = ["-m", f"hydra/launcher={launcher}", "seed=0,1", "cache=cache", "out=s"]
    done, writes = spied(tmp_path, *TABLE, *sweep, fatal="/s/0/")
    assert done.returncode == 2 and "job 0 (seed=0): It was killed" in done.stderr
    assert states(tmp_path / "s") == ["unfinished", "finished"]
    assert "seed=0" in json.loads((tmp_path / "s" / "jobs" / "0.json").read_text())["overrides"]
    if launcher == "submitit_local":
        # Two jobs share two cores. With joblib, each has been tried again alone.
        assert {threads for _, threads, _ in writes} == {"1"}


def test_help_and_mistyped_options_wait_for_no_library_of_models_or_plots():
    lines = [[command, "--help"] for command in COMMANDS] + [["predict", "sed=1"]]
    script = (
        "import sys; from radnet.cli import main\n"
        f"print([main(line) for line in {[*lines, ['train', 'model=xgbost']]}], file=sys.stderr)\n"
        "assert not {'matplotlib', 'numba', 'sklearn', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stderr.splitlines()[-1] == str([0] * len(COMMANDS) + [2, 2])
    assert "There is no setting 'sed'" in done.stderr and "xgboost" in done.stderr
