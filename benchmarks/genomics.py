"""`radnet genomics` beside R's limma, and how often its tests find something in a random score.

python -m benchmarks.genomics speed [--genes 20000 --samples 500 --sets 50]
python -m benchmarks.genomics chance DATA_FOLDER [--repeats 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from radnet.genomics.analysis import compare, enrich
from radnet.genomics.design import design_matrix
from radnet.genomics.enrichment import GseaSettings, read_gmt
from radnet.genomics.matrix_file import read_matrix_file
from radnet.genomics.moderated import fit_genes, moderate
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.patients import MatchedCases

LIMMA = """
suppressMessages(library(limma))
cpu <- function(step) sum(system.time(step)[1:2])
cases <- read.csv("cases.csv")
cases$high <- as.numeric(cases$score > median(cases$score))
types <- c("character", rep("numeric", nrow(cases)))
reading <- cpu(y <- as.matrix(read.csv("y.csv", row.names = 1, colClasses = types)))
fitting <- cpu(fit <- eBayes(lmFit(y, model.matrix(~ age + stage + high, cases))))
write.csv(data.frame(t = fit$t[, "high"], p = fit$p.value[, "high"]), "limma.csv")
cat(reading, fitting)
"""


def cpu(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def write_study(folder, genes, samples, sets, missing):
    random = np.random.default_rng(0)
    cases = pd.DataFrame(
        {
            "score": random.random(samples),
            "age": random.normal(60, 10, samples),
            "stage": random.choice([*"abcd"], samples),
        },
        pd.Index([f"P{number}" for number in range(samples)], name="case_id"),
    )
    values = random.normal(7, random.lognormal(-0.5, 0.3, (genes, 1)), (genes, samples))
    values[random.random(values.shape) < missing] = np.nan
    names = [f"G{number}" for number in range(genes)]
    with (folder / "y.csv").open("w") as file:
        print("gene", *cases.index, sep=",", file=file)
        for name, row in zip(names, values.tolist(), strict=True):
            print(name + (",%.4f" * samples % tuple(row)).replace("nan", "NA"), file=file)
    cases.to_csv(folder / "cases.csv")
    drawn = (random.choice(genes, random.integers(30, 200), replace=False) for _ in range(sets))
    lines = (f"S{k}\tna\t" + "\t".join(names[at] for at in one) for k, one in enumerate(drawn))
    (folder / "sets.gmt").write_text("\n".join(lines))
    return cases


def whole_command(folder):
    """CPU seconds and peak gigabytes."""
    given = "expression=y.csv table=cases.csv gene_sets=sets.gmt score=score covariates=[age,stage]"
    command = [sys.executable, "-m", "radnet", "genomics", *given.split(), "out=out", "workers=1"]
    _, status, used = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20


def speed(options):
    for missing in (0, 0.05):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            cases = write_study(folder, options.genes, options.samples, options.sets, missing)
            total, memory = whole_command(folder)
            file, reading = cpu(read_matrix_file, folder / "y.csv")
            high = (cases["score"] > cases["score"].median()).to_numpy()
            design = design_matrix(high, cases[["age", "stage"]], AnalysisNotes())
            _, fitting = cpu(lambda *given: moderate(fit_genes(*given)), file.values[:, 1:], design)
            times = subprocess.check_output(["Rscript", "-e", LIMMA], cwd=folder, text=True).split()
            ours = pd.read_csv(folder / "out/tables/genes.csv", index_col=0)[["t", "p"]]
            gap = (ours / pd.read_csv(folder / "limma.csv", index_col=0) - 1).abs().max()
        print(
            f"{missing:.0%} missing, CPU seconds (radnet, R): reading {reading:.2f}, {times[0]}; "
            f"moderated t {fitting:.2f}, {times[1]}; whole command {total:.1f} in {memory:.2f} GB. "
            f"Largest relative difference: t {gap['t']:.0e}, p {gap['p']:.0e}."
        )


def chance(options):
    folder = options.data / "genomics"
    expression = pd.read_csv(folder / "gse103584_1000_genes.csv.gz", index_col=0)
    sets, nothing = read_gmt(folder / "hallmark_v7.0.gmt"), pd.DataFrame(index=expression.columns)
    found = []
    for seed in range(options.repeats):
        score = pd.Series(np.random.default_rng(seed).random(len(nothing)), nothing.index)
        comparison = compare(MatchedCases(nothing, score, nothing), expression, AnalysisNotes())
        table = enrich(comparison, sets, GseaSettings(1000, 15, 500), seed, AnalysisNotes()).sets
        found.append([fdr.min() for fdr in (comparison.genes.fdr, table.fdr, table.camera_fdr)])
    print(f"Of {options.repeats} random scores, those with a finding at FDR < 0.05:")
    print((pd.DataFrame(found, columns=["genes", "GSEA", "CAMERA"]) < 0.05).sum().to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    timing, null = parts.add_parser("speed"), parts.add_parser("chance")
    for name, default in {"genes": 20_000, "samples": 500, "sets": 50}.items():
        timing.add_argument(f"--{name}", type=int, default=default)
    null.add_argument("data", type=Path)
    null.add_argument("--repeats", type=int, default=100)
    timing.set_defaults(run=speed)
    null.set_defaults(run=chance)
    options = parser.parse_args()
    with threadpool_limits(1):
        options.run(options)


if __name__ == "__main__":
    main()
