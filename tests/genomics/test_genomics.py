import gzip
import re
import shutil
import socket
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.decomposition import PCA

from radnet.cli import genomics, main
from radnet.errors import InputError, MissingExtraError
from radnet.genomics.analysis import compare, enrich
from radnet.genomics.design import design_matrix, median_split, principal_components
from radnet.genomics.enrichment import GseaSettings, preranked, read_gmt, running_sum, set_positions
from radnet.genomics.notes import AnalysisNotes
from radnet.genomics.patients import MatchedCases
from radnet.genomics.symbols import restore_symbols
from radnet.settings.compose import compose, parse_settings
from tests.support import read

GSEA = GseaSettings(permutations=200, min_size=15, max_size=500)
SETS = {f"SET{k}": frozenset(f"G{g}" for g in range(30 * k, 30 * k + 30)) for k in range(20)}
LIMMA = """
suppressMessages(library(limma))
y <- as.matrix(read.csv("y.csv", row.names = 1))
cases <- read.csv("cases.csv")
cases$high <- as.numeric(cases$score > median(cases$score))
design <- model.matrix(~ age + stage + high, cases)
fit <- suppressWarnings(eBayes(lmFit(y, design)))
write.csv(topTable(fit, "high", Inf, confint = TRUE), "limma.csv")
if (!anyNA(y)) write.csv(camera(y, split(1:600, rep(0:19, each = 30)), design,
                                inter.gene.cor = NA, sort = FALSE), "camera.csv")
"""


def cohort(genes=600, patients=24, seed=0, effect=0.0, shared=0.0):
    """Synthetic. SET0 rises with the score by `effect`; `shared` correlates each set's genes."""
    random = np.random.default_rng(seed)
    cases = pd.DataFrame(
        {
            "score": random.random(patients).round(4),
            "age": random.normal(60, 10, patients).round(1),
            "stage": np.resize(["I", "II", "III"], patients),
        },
        pd.Index([f"P-{number:02}" for number in range(patients)], name="case_id"),
    )
    values = random.standard_normal((genes, patients))
    values += shared * random.standard_normal((genes, patients))[np.arange(genes) // 30]
    values[:30] += effect * (cases["score"] > cases["score"].median()).to_numpy()
    values = 7 + values * random.lognormal(-0.5, 0.3, (genes, 1)) + cases["age"].to_numpy() / 50
    names = pd.Index([f"G{number}" for number in range(genes)], name="gene")
    return pd.DataFrame(values.round(4), names, list(cases.index)), cases


def compared(matrix, cases, covariates=("age", "stage")):
    matched = MatchedCases(pd.DataFrame(index=cases.index), cases["score"], cases[list(covariates)])
    return compare(matched, matrix, AnalysisNotes())


@pytest.fixture
def limma(tmp_path):
    def run(matrix, cases):
        matrix.to_csv(tmp_path / "y.csv")
        cases.to_csv(tmp_path / "cases.csv")
        done = subprocess.run(
            ["Rscript", "-e", LIMMA], cwd=tmp_path, capture_output=True, text=True
        )
        if "no package called" in done.stderr:
            pytest.skip("R has no limma; install r-bioc-limma")
        assert done.returncode == 0, done.stderr
        return pd.read_csv(tmp_path / "limma.csv", index_col=0)

    if shutil.which("Rscript") is None:
        pytest.skip("R is not installed; install r-bioc-limma")
    return run


def assert_equals_limma(genes, theirs):
    names = {"difference": "logFC", "low": "CI.L", "high": "CI.R", "t": "t"}
    for ours, column in (names | {"p": "P.Value", "fdr": "adj.P.Val"}).items():
        tolerance = 1e-9 if ours in names else 0
        np.testing.assert_allclose(genes[ours], theirs[column][genes.index], 1e-6, tolerance)


@pytest.fixture(scope="module")
def defaults():
    return compose("genomics", ["score=score"])


@pytest.fixture
def load(tmp_path, defaults):
    """Read a matrix (a frame, or a file) and tables as the command does."""

    def load(matrix, *tables, sets=None, **settings):
        paths = [tmp_path / f"table{number}.csv" for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path)
        if isinstance(matrix, pd.DataFrame):
            matrix.to_csv(matrix := tmp_path / "matrix.csv")
        given = defaults | {"expression": matrix, "table": paths} | settings
        notes = AnalysisNotes()
        return *genomics.read_patients(parse_settings("genomics", given), sets or {}, notes), notes

    return load


@pytest.fixture
def small():
    matrix, cases = cohort(genes=12, patients=8)
    matrix.iloc[2, 3] = np.nan
    return matrix, cases


@pytest.mark.parametrize("kind", ["complete", "gaps and constants", "one variance"])
def test_moderated_t_equals_limma(limma, kind):
    matrix, cases = cohort(effect=3)
    high, random = cases["score"] > cases["score"].median(), np.random.default_rng(1)
    if kind == "gaps and constants":
        matrix.iloc[:5] = [[0.0], [0.0], [0.1], [7.3], [-2.0]]
        matrix = matrix.mask(random.random(matrix.shape) < np.linspace(0.1, 0.85, 600)[:, None])
        matrix.loc["G10", high] = np.nan
        matrix.loc["G11", cases["stage"] == "I"] = np.nan
        matrix.loc["G12"] = np.nan
    if kind == "one variance":
        matrix = matrix.div(matrix.std(axis=1), axis=0)[30:].reindex(matrix.index)
    found = compared(matrix, cases)
    assert_equals_limma(found.genes, limma(matrix, cases))
    assert np.isinf(found.prior_degrees) == (kind == "one variance")
    if kind == "gaps and constants":
        assert np.isnan(found.genes["t"]["G10"]) and np.isfinite(found.genes["t"]["G11"])
        assert not found.ranked[["G0", "G3", "G10"]].any()


def test_camera_equals_limma(limma, tmp_path):
    matrix, cases = cohort(effect=1.5, shared=0.4)
    limma(matrix, cases)
    theirs = pd.read_csv(tmp_path / "camera.csv")
    ours = enrich(compared(matrix, cases), SETS, GSEA, 0, AnalysisNotes()).sets.loc[list(SETS)]
    np.testing.assert_allclose(ours["correlation"], theirs["Correlation"], 1e-6)
    # limma approximates the step from t to z.
    np.testing.assert_allclose(ours["camera_p"], theirs["PValue"], 1e-5)
    np.testing.assert_allclose(ours["camera_fdr"], theirs["FDR"], 1e-5)


def test_most_genes_constant_gives_the_result_without_them():
    matrix, cases = cohort(genes=40)
    padded = pd.concat([matrix, (matrix * 0).add_prefix("A", 0), (matrix * 0).add_prefix("B", 0)])
    pd.testing.assert_frame_equal(compared(padded, cases).genes, compared(matrix, cases).genes)


def test_components_equal_scikit_learn():
    values = cohort(genes=50)[0].to_numpy()
    ours, theirs = principal_components(values), PCA(5).fit(values.T)
    np.testing.assert_allclose(ours.shares, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(abs(ours.scores), abs(theirs.transform(values.T)))


def test_enrichment_score_by_hand():
    ranking, hits = pd.Series([3.0, 2, 1, -1, -2, -4], list("abcdef")), np.array([0, 2])
    np.testing.assert_allclose(
        running_sum(ranking.to_numpy(), hits), [0.75, 0.5, 0.75, 0.5, 0.25, 0], atol=1e-12
    )
    found = preranked(ranking, {"up": np.array([0, 1]), "down": np.array([3, 5])}, 100, 0)
    assert found["es"].tolist() == pytest.approx([1, -0.8])
    assert found["leading_edge"].tolist() == ["a;b", "f"]


def test_gsea_p_is_uniform_for_random_sets():
    random = np.random.default_rng(0)
    ranking = pd.Series(np.sort(random.standard_normal(500))[::-1]).rename(str)
    sets = {str(k): np.sort(random.choice(500, 20, replace=False)) for k in range(600)}
    assert kstest(preranked(ranking, sets, 1000, 0)["p"], "uniform").statistic < 0.07


@pytest.mark.parametrize("effect", [1, -1, 0])
def test_a_planted_pathway_is_found_and_none_in_noise(effect):
    sets = enrich(compared(*cohort(effect=effect)), SETS, GSEA, 0, AnalysisNotes()).sets
    for fdr in ("fdr", "camera_fdr"):
        assert list(sets.index[sets[fdr] < 0.05]) == ["SET0"] * abs(effect)
    assert np.sign(sets["nes"]["SET0"]) == effect or not effect


def test_correlated_noise_fools_gsea_and_not_camera():
    sets = enrich(compared(*cohort(shared=0.7)), SETS, GSEA, 0, AnalysisNotes()).sets
    assert (sets["fdr"] < 0.05).any() and not (sets["camera_fdr"] < 0.05).any()


def test_a_shift_of_all_genes_is_pointed_out():
    matrix, cases = cohort()
    matrix += np.outer(np.repeat([2, 3], 300), cases["score"] > cases["score"].median())
    notes, half = AnalysisNotes(), {"HALF": frozenset(matrix.index[:300])}
    sets = enrich(compared(matrix, cases), half, GSEA, 0, notes).sets
    assert np.isnan(sets["fdr"]["HALF"]) and "GSEA has no p for HALF" in notes.warnings[0]


def test_gsea_depends_on_the_seed_and_not_on_order():
    matrix, cases = cohort()
    first, other = (enrich(compared(matrix, cases), SETS, GSEA, s, AnalysisNotes()) for s in (0, 1))
    backwards = dict(reversed(SETS.items()))
    again = enrich(compared(matrix[::-1], cases), backwards, GSEA, 0, AnalysisNotes())
    pd.testing.assert_frame_equal(first.sets, again.sets)
    assert (first.sets["nes"] - other.sets["nes"]).abs().max() > 0


@pytest.mark.parametrize(
    ("scores", "high", "ties"),
    [
        ([1, 2, 3, 4, 5, 6], 3, 0),
        ([1, 2, 3, 3, 3, 4, 5, 6], 3, 3),
        ([0, 0, 0, 0, 1, 1, 1], 3, 4),
        ([0, 0, 0, 1, 1, 1, 1], 4, 4),
    ],
)
def test_ties_stay_together(scores, high, ties):
    split = median_split(pd.Series(scores, dtype=float))
    assert split.high.tolist() == [False] * (len(scores) - high) + [True] * high
    assert split.ties == ties


def test_a_score_that_hardly_varies_is_refused():
    with pytest.raises(InputError, match="7 low and 1 high"):
        median_split(pd.Series([0.0] * 7 + [1.0]))


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"age": [1.0, 5, 2, 8, 3, 9, 4, 4], "batch": [*"aabbccdd"]}, "confounded with batch:"),
        ({"a": [0.0, 1] * 4, "b": [0.0, 1, 0, 1, 1, 2, 1, 2]}, "confounded with a, b:"),
        ({"site": [*"abababab"], "scanner": [*"xyxzxyxz"]}, "scanner is confounded with site"),
        ({"sex": [*"mmmmmmmm"]}, "the same for every patient"),
        ({"name": [*"abcdefgh"]}, "7 of them for name"),
    ],
)
def test_confounded_designs_are_refused(covariates, message):
    with pytest.raises(InputError, match=message):
        design_matrix(np.arange(8) > 3, pd.DataFrame(covariates), AnalysisNotes())


def _annotated(matrix):
    table = matrix.reset_index().rename(columns={"gene": "Gene Symbol"})
    table.insert(0, "probe", [f"ILMN_{number}" for number in range(len(table))])
    return table.assign(Entrez_Gene_Id=range(len(table)), title='kinase, "type" 2')


SAVED = {
    "transposed": lambda m: m.T.to_csv(),
    "transposed, with row numbers": lambda m: m.T.reset_index(names="Sample ID").to_csv(),
    "decimal commas": lambda m: m.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "utf-16": lambda m: m.to_csv(sep="\t", na_rep="#N/A").encode("utf-16"),
    "gzip": lambda m: gzip.compress(m.to_csv().encode("utf-8-sig")),
    "R": lambda m: m.to_csv(sep=" ", index_label=False, na_rep="NA").replace("P-", "P."),
    "GEO": lambda m: (
        '!Series_title\t"x"\n' * 60
        + "\n!Sample_title" + "\tx" * 8 + "\n!series_matrix_table_begin\n"
        + m.to_csv(sep="\t", index_label="ID_REF", quoting=2, na_rep="null")
        + "!series_matrix_table_end\n"
    ),
    "GCT": lambda m: "#1.2\n12\t8\n" + m.assign(Description="na").to_csv(sep="\t"),
    "annotated": lambda m: _annotated(m).to_csv(index=False),
    "title and total": lambda m: f"My genes,,\n\n{m.to_csv()}Total{',99' * 8}\nSource: a lab\n",
    "shuffled samples": lambda m: m.iloc[:, ::-1].rename(columns=str.lower).to_csv(),
}  # fmt: skip


@pytest.mark.parametrize("form", [*SAVED, "xlsx"])
def test_a_matrix_as_users_save_it(load, small, tmp_path, form):
    matrix, cases = small
    path = tmp_path / "saved.xlsx" if form == "xlsx" else tmp_path / "saved.txt"
    if form == "xlsx":
        matrix.to_excel(path)
    else:
        content = SAVED[form](matrix)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    _, expression, notes = load(path, cases)
    assert list(expression.index) == list(matrix.index) and not notes.warnings
    np.testing.assert_array_equal(expression, matrix)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "line 13 has 7 cells"),
        (lambda text: text.replace(",,", ",low,"), "line 4: P-03 is 'low' among numbers"),
        (lambda text: text.replace("P-01", "p-00"), "more than once"),
        (lambda text: text.replace("P-", "GSM"), "GSM00.*P-00.*sample_id"),
        (lambda text: text.splitlines()[0], "holds no matrix"),
        (lambda text: re.sub(r"(?m)^\w+,", "", text), "no column of gene names"),
        (lambda text: "", "holds no matrix"),
        (lambda text: "g;P-00;P-01\nA;1.234;523\nB;17;12.001\n", "decimal or a whole number"),
    ],
)
def test_a_damaged_matrix_is_refused(load, small, tmp_path, damage, message):
    (tmp_path / "bad.csv").write_text(damage(small[0].to_csv()))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "bad.csv", small[1])


def test_ids_on_both_axes_need_a_choice(load, small):
    matrix = small[0].set_axis(range(1, 13)).set_axis(range(1, 9), axis=1).rename_axis("entrez")
    cases = small[1].set_axis(pd.RangeIndex(1, 9, name="case_id"))
    with pytest.raises(InputError, match="samples_in"):
        load(matrix, cases)
    np.testing.assert_array_equal(load(matrix, cases, samples_in="columns")[1], matrix)


def test_the_gene_sets_choose_the_column_of_names(load, small):
    table = _annotated(small[0]).set_index("probe")
    expression = load(table, small[1], sets={"set": frozenset({"3", "4"})})[1]
    assert list(expression.index[:2]) == ["0", "1"]


def test_dates_become_symbols_unless_ambiguous():
    names = ["3-Mar", "Sep-09", "2021-12-01 00:00:00", "44441", "1-Mar", "1-Mar", "2/9/21", "OCT4"]
    notes = AnalysisNotes()
    assert restore_symbols(names, {"SEPTIN9"}, notes) == [
        *("MARCH3", "SEPTIN9", "DEC1", "SEPT2"),
        *("1-Mar (date 1)", "1-Mar (date 2)", "2/9/21 (date 3)", "OCT4"),
    ]
    assert "3 symbols" in notes.warnings[0]
    assert restore_symbols(["44441", "7157"], set(), notes) == ["44441", "7157"]


def test_a_repeated_gene_is_merged_after_the_transform(load, small):
    matrix = pd.DataFrame([[255.0] * 8, [3.0] * 8, [1023.0] * 8], ["Tp53", "A", "TP53"])
    matrix.columns = small[0].columns
    assert load(matrix, small[1], transform="log2")[1]["P-00"].to_dict() == {"Tp53": 9, "A": 2}
    assert load(matrix, small[1], transform="log2", duplicates="highest")[1].iloc[0, 0] == 10


def test_a_scale_that_is_not_logged_needs_a_transform(load, small):
    matrix, cases = small
    for unlogged, message in ((2**matrix, "not a log scale"), (matrix.round(), "raw counts")):
        with pytest.raises(InputError, match=message):
            load(unlogged, cases)
    with pytest.raises(InputError, match="logged already"):
        load(matrix - 8, cases, transform="log2")
    assert "twice" in load(matrix, cases, transform="log2")[2].warnings[0]
    _, expression, notes = load(2**matrix - 1, cases, transform="log2")
    np.testing.assert_allclose(expression, matrix)
    assert "log2(x + 1)" in " ".join(notes.methods)


def test_logs_of_zero_and_unadjusted_sites_get_a_warning(load, small):
    matrix, cases = small
    matrix.iloc[0, 0], cases["site"] = -np.inf, [1, 2, 3, 4] * 2
    _, expression, notes = load(matrix, cases)
    assert np.isnan(expression.iloc[0, 0])
    assert "several sites" in notes.warnings[0] and "1 infinite value" in notes.warnings[1]
    matched, _, notes = load(matrix[1:], cases, covariates="site")
    assert not notes.warnings and matched.covariates["site"].iloc[0] == "1"


def test_counts_lose_their_depth(load, small):
    levels = np.r_[1, 100 * np.arange(1, 12)]
    counts = pd.DataFrame(np.outer(levels, [1, 4] * 4), small[0].index, small[0].columns)
    counts.loc["__no_feature"] = 10**6
    expression = load(counts, small[1], transform="counts")[1]
    np.testing.assert_allclose(expression.T, [np.log2(2 * levels[1:] + 1)] * 8)


def test_partly_matching_ids_are_listed(load, small):
    matrix, cases = small
    cases.loc["P-02", "score"] = np.nan
    matrix["P-03"] = np.nan
    matched, expression, notes = load(matrix.drop(columns="P-00"), cases.drop("P-01")[::-1])
    assert list(expression) == list(matched.score.index) == ["P-07", "P-06", "P-05", "P-04"]
    assert [row[:2] for row in notes.left_out] == [
        *[("case", "P-00"), ("sample", "P-01"), ("case", "P-03"), ("case", "P-02")]
    ]


def test_a_sample_id_column_overrules_case_ids(load, small):
    matrix, cases = small
    expression = load(matrix, cases.assign(sample_id=cases.index[::-1]))[1]
    np.testing.assert_array_equal(expression, matrix.iloc[:, ::-1])


def test_covariates_come_from_a_second_table(load, small):
    matrix, cases = small
    features = cases[["score"]].rename(columns={"score": "ct.nodule.ith_score"})
    clinical = cases.assign(batch=[1, 2] * 4).astype({"age": object}).rename(str.lower)[::-1]
    clinical.loc["p-04", "age"] = "Not Collected"
    wanted = {"score": None, "covariates": ["Age", "batch"], "categorical": ["batch"]}
    with pytest.raises(InputError, match=r"case P-04: age is 'Not Collected'.*missing="):
        load(matrix, features, clinical, **wanted)
    only = {"stage": ["i", "II"]}
    matched = load(matrix, features, clinical, missing=["not collected"], only=only, **wanted)[0]
    assert matched.score.name == "ct.nodule.ith_score"
    assert matched.covariates["age"].to_dict() == cases["age"].iloc[[0, 1, 3, 6, 7]].to_dict()
    assert list(matched.covariates["batch"]) == list("12212")
    with pytest.raises(InputError, match="'iv', which no case has"):
        load(matrix, cases, only={"stage": ["I", "IV"]})


def test_nodules_of_one_patient_share_a_sample(load, small):
    matrix, clinical = small
    nodules = pd.DataFrame(
        {"patient_id": ["P-00", "P-01", "P-00"], "score": [1.0, 5, 2]},
        pd.Index([*"abc"], name="case_id"),
    )
    with pytest.raises(InputError, match=r"several cases \(P-00\).*per_patient"):
        load(matrix, nodules)
    for rule, score in (("highest", 2), ("mean", 1.5)):
        matched, expression, _ = load(matrix, nodules, clinical, per_patient=rule, covariates="age")
        assert list(matched.score) == [score, 5]
        assert list(matched.covariates["age"]) == list(clinical["age"][:2])
        np.testing.assert_array_equal(expression, matrix.iloc[:, :2])


def test_samples_of_one_patient_are_averaged(load, small):
    matrix, cases = small
    cases["patient_id"] = [*"zzbcdefg"]
    matched, expression, _ = load(matrix, cases, per_patient="mean")
    at = list(matched.ids["patient_id"]).index("z")
    np.testing.assert_allclose(expression.iloc[:, at], (matrix["P-00"] + matrix["P-01"]) / 2)
    with pytest.raises(InputError, match="patient z: the cases differ in stage"):
        load(matrix, cases, per_patient="mean", covariates="stage")


def test_a_copied_sample_is_refused(load, small):
    matrix, cases = small
    matched, expression, notes = load(matrix.assign(**{"P-05": matrix["P-01"]}), cases)
    with pytest.raises(InputError, match="copies of each other: P-01, P-05"):
        compare(matched, expression, notes)


def test_gene_sets_as_users_save_them(tmp_path):
    path = tmp_path / "sets.txt"
    path.write_bytes('\ufeffA\t\tTp53,1.0\t"MYC"\t\t\r\n\r\nB\tna\tEGFR\tEGFR \r\n'.encode())
    assert read_gmt(path) == {"A": {"TP53", "MYC"}, "B": {"EGFR"}}
    for text, message in (("A,na,TP53", "tabs"), ("A\t\tX\nA\t\tY", "second set"), ("", "no gene")):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_gmt(path)
    for genes, message in ((["1007_s_at"], "same kind of names"), (["G1", "G2"], "min_size")):
        with pytest.raises(InputError, match=message):
            set_positions(SETS, pd.Index(genes), 15, 500, AnalysisNotes())


def test_gene_sets_need_the_extra(defaults, monkeypatch):
    monkeypatch.setattr(genomics, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="genomics"):
        given = defaults | {"expression": "a", "table": "b", "gene_sets": "c"}
        genomics.run(parse_settings("genomics", given))


def test_the_command_works_offline_and_text_stays_text(tmp_path, monkeypatch):
    matrix, cases = cohort(effect=2)
    matrix.rename({"G40": "=cmd"}).to_csv(tmp_path / "my genes.csv")
    cases.rename(columns={"score": "<b>ITH"}).to_csv(tmp_path / "cases.csv")
    lines = (f"<script>$../{name}\tna\t" + "\t".join(genes) for name, genes in SETS.items())
    (tmp_path / "a,b.gmt").write_text("\n".join(lines))
    monkeypatch.chdir(tmp_path)
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("used the network"))
    files = ["expression=my genes.csv", "table=cases.csv", "gene_sets=a,b.gmt", "out=out"]
    assert main(["genomics", *files, "score=<b>ITH", "covariates=[age,stage]", "workers=1"]) == 0
    out = tmp_path / "out"
    page = (out / "report.html").read_text()
    assert "<script>" not in page and "<b>ITH" not in page and page.count("<img") == 6
    assert "permutes genes" in page and "No score equals the median" in page
    assert "FDR &lt; 0.05: &lt;script&gt;$../SET0." in page
    assert "'=cmd" in set(read(out, "genes")["gene"])
    assert read(out, "patients")["group"].value_counts().to_dict() == {"high": 12, "low": 12}


def test_real_expression_gives_limmas_result(shared_data, limma, tmp_path):
    folder, out = shared_data / "genomics", tmp_path / "out"
    matrix, table = folder / "gse103584_1000_genes.csv.gz", folder / "gse103584_clinical.csv"
    names = {"Pack Years": "score", "Age at Histological Diagnosis": "age"}
    arguments = [
        *(f"expression={matrix}", f"table={table}", f"gene_sets={folder / 'hallmark_v7.0.gmt'}"),
        *("score=pack years", "missing=[Not Collected]", "only={histology:adenocarcinoma}"),
        "covariates=[Age at Histological Diagnosis,Pathological T stage]",
    ]
    assert main(["genomics", *arguments, f"out={out}", "workers=1"]) == 0
    expression = pd.read_csv(matrix, index_col=0).rename({"3-Mar": "MARCH3"})
    cases = pd.read_csv(table, index_col=0, na_values=["Not Collected"]).loc[expression.columns]
    cases = cases.rename(columns=names | {"Pathological T stage": "stage"})
    cases = cases[(cases["Histology "] == "Adenocarcinoma") & cases["score"].notna()]
    genes = read(out, "genes").set_index("gene")
    assert len(genes) == 1000 and len(read(out, "gene_sets")) == 21
    assert_equals_limma(genes, limma(expression[cases.index], cases))
