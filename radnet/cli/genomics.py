"""`radnet genomics`: the genes and pathways that differ between high and low scores."""

from importlib.util import find_spec

import pandas as pd

from radnet.errors import InputError, MissingExtraError
from radnet.execution import outputs
from radnet.execution.console import console
from radnet.files import write_csv
from radnet.genomics import patients
from radnet.genomics.analysis import compare, enrich
from radnet.genomics.cases import Cases
from radnet.genomics.grid import read_grid
from radnet.genomics.matrix import one_row_each, orient
from radnet.genomics.remarks import Remarks
from radnet.genomics.scale import to_log_scale
from radnet.genomics.sets import GeneSets, read_gmt
from radnet.report.genomics import GenomicsReport
from radnet.settings.genomics import GenomicsSettings


def run(settings: GenomicsSettings) -> int:
    if not (settings.expression and settings.table and settings.out):
        raise InputError(
            "Give a matrix and a table with a score, as in expression=genes.tsv "
            "table=runs/a/features.csv gene_sets=hallmark.gmt."
        )
    if settings.gene_sets and find_spec("gseapy") is None:
        raise MissingExtraError("gene_sets", "genomics")
    outputs.check_out(settings.out, settings.overwrite)
    inputs = [settings.expression, *settings.table, settings.gene_sets]
    outputs.refuse_replacing(settings.out, filter(None, inputs))
    remarks = Remarks()
    sets = read_gmt(settings.gene_sets) if settings.gene_sets else {}
    comparison = compare(*read_patients(settings, sets, remarks), remarks)
    enrichment = None
    if sets:
        enrichment = enrich(comparison, sets, settings.gsea, settings.seed, remarks)
    report = GenomicsReport(comparison, enrichment, remarks, settings.fdr, settings.seed)
    with outputs.writing(settings.out, settings.overwrite, settings.record) as folder:
        (folder / "tables").mkdir()
        for name, table in report.tables().items():
            write_csv(folder / "tables" / f"{name}.csv", table)
        report.write(folder)
    for warning in remarks.warnings:
        console.print(f"! {warning}", style="yellow")
    for what, value, detail in report.cards():
        console.print(f"{what:10} {value} {detail}")
    console.print(f"{'Results':10} {settings.out / 'report.html'}")
    return 0


def read_patients(
    settings: GenomicsSettings, sets: GeneSets, remarks: Remarks
) -> tuple[patients.Paired, pd.DataFrame]:
    """The patients that can be analysed, and their log expression as genes by patients."""
    assert settings.expression is not None
    cases = Cases(settings.table, settings.missing)
    score = settings.score or cases.ith_column()
    ids = list(dict.fromkeys(name for _, names in cases.ids().items() for name in names.dropna()))
    known = frozenset().union(*sets.values())
    matrix = orient(read_grid(settings.expression), ids, known, settings.samples_in, remarks)
    samples = patients.find_samples(cases, matrix, remarks)
    samples = patients.restrict(samples, cases, settings.only or {}, remarks)
    paired = patients.pair(
        samples, cases, score, settings.covariates, settings.categorical, remarks
    )
    expression = matrix.take(list(paired.ids["sample_id"].unique()))
    expression = to_log_scale(expression, settings.transform, matrix.name, remarks)
    expression = one_row_each(expression, settings.duplicates, remarks)
    return patients.one_each(paired, expression, settings.per_patient, remarks)
