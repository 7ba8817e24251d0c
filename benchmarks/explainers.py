"""CPU time of radnet's SHAP and LIME beside the shap and lime packages.

OMP_NUM_THREADS=1 python benchmarks/explainers.py TABLE TARGET [--columns 20] [model=svm ...]

It trains once with the default settings. Each time that the run explains some cases, the libraries
explain the same cases, with the same number of model evaluations for each case.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd

from radnet.cli import main as radnet
from radnet.execution.console import console
from radnet.explain import attributions
from radnet.explain.shapley import shapley_values
from radnet.explain.surrogate import lime_values

NOT_FEATURES = ["site", "age", "sex", "grade", "idh", "codel", "outcome"]
TOP = 10

seconds, values = Counter(), defaultdict(list)


def timed(name, compute):
    start = time.process_time()
    result = list(compute())
    seconds[name] += time.process_time() - start
    values[name] += [one[0] if isinstance(one, tuple) else one for one in result]
    return result


def shap_package(explained, cases, permutations, seed):
    import shap

    masker = shap.maskers.Independent(explained.background)
    explainer = shap.PermutationExplainer(explained.score, masker, seed=seed)
    return explainer(cases, max_evals=permutations * (2 * cases.shape[1] + 1), silent=True).values


def lime_package(explained, cases, samples, seed):
    from lime.lime_tabular import LimeTabularExplainer

    width = cases.shape[1]
    options = {"discretize_continuous": False, "feature_selection": "none", "random_state": seed}
    for case in cases:
        lime = LimeTabularExplainer(explained.background, "regression", **options)
        result = lime.explain_instance(
            case, explained.score, num_features=width, num_samples=max(samples, 3 * width)
        )
        slopes = np.array([slope for _, slope in sorted(result.local_exp[1])])
        yield slopes * (case - lime.scaler.mean_) / lime.scaler.scale_


def every_shap(explained, cases, permutations, seed):
    arguments = explained, cases, permutations
    if not seconds:
        # Importing shap and compiling its masker cost the same for any number of cases.
        toy = SimpleNamespace(background=np.eye(2), score=lambda rows: rows.sum(axis=1))
        timed("shap package start-up", lambda: shap_package(toy, np.ones((1, 2)), 1, seed))
    timed("shap package", lambda: shap_package(*arguments, seed))
    timed("SHAP, 8 times the permutations", lambda: precise_shap(*arguments, seed))
    return timed("SHAP", lambda: shapley_values(*arguments, seed))


def precise_shap(explained, cases, permutations, seed):
    """A reference for the sampling error of both, on the first cases of the run."""
    first_call = "SHAP" not in values
    return shapley_values(explained, cases[: 5 * first_call], 8 * permutations, seed + 1)


def every_lime(*arguments):
    timed("lime package", lambda: lime_package(*arguments))
    return timed("LIME", lambda: lime_values(*arguments))


def agreement(name, reference):
    pairs = list(zip(values[name], values[reference], strict=False))
    error = np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])
    tops = ([set(np.argsort(-abs(one))[:TOP]) for one in pair] for pair in pairs)
    shared = np.mean([len(a & b) / TOP for a, b in tops])
    return f"{name} against {reference}: differs by {error:.2g}, top ten shared {shared:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("target")
    parser.add_argument("--columns", type=int, help="use only the first features")
    arguments, overrides = parser.parse_known_args()
    console.quiet = True
    table = pd.read_csv(arguments.table, index_col="case_id")
    features = table.drop(columns=NOT_FEATURES, errors="ignore").iloc[:, : arguments.columns]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(attributions, shapley_values=every_shap, lime_values=every_lime),
    ):
        features.join(table[arguments.target]).to_csv(path := Path(folder, "table.csv"))
        settings = ["data=table", f"data.table={path}", f"target={arguments.target}", "workers=1"]
        assert radnet(["train", *settings, f"out={folder}/out", "cache=none", *overrides]) == 0
    run = time.process_time() - seconds.total() + seconds["SHAP"] + seconds["LIME"]
    print(f"{arguments.table.name}: {features.shape[0]} x {features.shape[1]}", *overrides)
    print(f"  the whole run, which explains {len(values['SHAP'])} cases: {run:.1f} s")
    for library, ours in {"shap package": "SHAP", "lime package": "LIME"}.items():
        added = seconds[library] + seconds[f"{library} start-up"] - seconds[ours]
        print(f"  {ours} {seconds[ours]:.2f} s, {library} {seconds[library]:.2f} s")
        print(f"    the run would take {added / run:.0%} longer; {agreement(library, ours)}")
    print(f"  starting shap, which is counted in that: {seconds['shap package start-up']:.1f} s")
    for name in ("SHAP", "shap package"):
        print(f"  {agreement(name, 'SHAP, 8 times the permutations')}")


if __name__ == "__main__":
    main()
