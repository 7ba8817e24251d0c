"""`radnet genomics`: the genes and pathways that differ between high and low scores."""

from importlib.util import find_spec

import pandas as pd

from radnet.errors import InputError, MissingExtraError
from radnet.execution import outputs
from radnet.execution.console import console
from radnet.files import write_csv
from radnet.genomics import patients
from radnet.genomics.analysis import compare, enrich
from radnet.genomics.enrichment import GeneSets, read_gmt
from radnet.genomics.matrix import one_row_per_gene, orient
from radnet.genomics.matrix_file import read_matrix_file
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.scale import to_log_scale
from radnet.genomics.tables import CaseTables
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
    notes = AnalysisNotes()
    sets = read_gmt(settings.gene_sets) if settings.gene_sets else {}
    comparison = compare(*read_patients(settings, sets, notes), notes)
    enrichment = None
    if sets:
        enrichment = enrich(comparison, sets, settings.gsea, settings.seed, notes)
    report = GenomicsReport(comparison, enrichment, notes, settings.fdr, settings.seed)
    with outputs.writing(settings.out, settings.overwrite, settings.record) as folder:
        (folder / "tables").mkdir()
        for name, table in report.tables().items():
            write_csv(folder / "tables" / f"{name}.csv", table)
        report.write(folder)
    for warning in notes.warnings:
        console.print(f"! {warning}", style="yellow")
    for what, value, detail in report.cards():
        console.print(f"{what:10} {value} {detail}")
    console.print(f"{'Results':10} {settings.out / 'report.html'}")
    return 0


def read_patients(
    settings: GenomicsSettings, sets: GeneSets, notes: AnalysisNotes
) -> tuple[patients.MatchedCases, pd.DataFrame]:
    """The patients that can be analysed, and their log expression as genes by patients."""
    assert settings.expression is not None
    cases = CaseTables(settings.table, settings.missing)
    score = settings.score or cases.ith_column()
    ids = list(dict.fromkeys(name for _, names in cases.ids().items() for name in names.dropna()))
    known = frozenset().union(*sets.values())
    matrix = orient(read_matrix_file(settings.expression), ids, known, settings.samples_in, notes)
    samples = patients.find_samples(cases, matrix, notes)
    samples = patients.restrict(samples, cases, settings.only or {}, notes)
    matched = patients.complete_cases(
        samples, cases, score, settings.covariates, settings.categorical, notes
    )
    expression = matrix.take(list(matched.ids["sample_id"].unique()))
    expression = to_log_scale(expression, settings.transform, matrix.name, notes)
    expression = one_row_per_gene(expression, settings.duplicates, notes)
    return patients.one_per_patient(matched, expression, settings.per_patient, notes)
