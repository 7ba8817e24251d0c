"""The page and the tables of `radnet genomics`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from radnet.genomics.analysis import Enrichment, GroupComparison
from radnet.genomics.notes import AnalysisNotes
from radnet.report import plots
from radnet.report.blocks import Block, Note, Plot, Section, Table
from radnet.report.pages import render
from radnet.report.plots import genomics as draw
from radnet.report.text import number, with_interval
from radnet.text import counted, first_names, listed

_ROWS, _HEAT_MAP_GENES, _CURVES = 20, 50, 6


@dataclass(frozen=True)
class GenomicsReport:
    comparison: GroupComparison
    enrichment: Enrichment | None
    notes: AnalysisNotes
    level: float
    seed: int

    def tables(self) -> dict[str, pd.DataFrame]:
        found = self.comparison
        patients = found.patients.ids.assign(
            score=found.patients.score, group=np.where(found.split.high, "high", "low")
        ).join(found.patients.covariates.add_prefix("covariate_"))
        tables = {
            "patients": patients.reset_index(drop=True).join(found.components.scores),
            "genes": found.genes.reset_index(),
            "left_out": pd.DataFrame(self.notes.left_out, columns=["kind", "name", "reason"]),
        }
        if self.enrichment:
            tables["gene_sets"] = self.enrichment.sets.reset_index()
        return tables

    def cards(self) -> Iterator[tuple[str, str, str]]:
        high = self.comparison.split.high
        yield "Patients", f"{len(high):,}", f"({high.sum()} high, {(~high).sum()} low)"
        tests = {"Genes": (self.comparison.genes["fdr"], "")}
        if self.enrichment:
            tests["GSEA"] = (self.enrichment.sets["fdr"], " sets")
            tests["CAMERA"] = (self.enrichment.sets["camera_fdr"], " sets")
        for what, (fdr, unit) in tests.items():
            detail = f"of {fdr.count():,}{unit} at FDR < {self.level:g}"
            yield what, f"{(fdr < self.level).sum():,}", detail

    def write(self, folder: Path) -> None:
        sections = [
            Section("groups", "Groups", list(self._groups())),
            Section("components", "Principal components", list(self._components())),
            Section("genes", "Genes", list(self._genes())),
            Section("pathways", "Pathways", list(self._pathways())),
            Section("methods", "Methods", list(self._methods())),
        ]
        page = render(
            "genomics.html",
            score=self.comparison.patients.score.name,
            synthetic=False,
            warnings=self.notes.warnings,
            cards=list(self.cards()),
            sections=sections,
            pictures=plots.save_figures(sections, folder, synthetic=False),
        )
        (folder / "report.html").write_text(page, encoding="utf-8")

    def _groups(self) -> Iterator[Block]:
        found, split = self.comparison, self.comparison.split
        ties = (
            f"The median is the score of {counted(split.ties, 'patient')}, placed in the "
            + ("high group, since no score is higher." if split.ties_high else "low group.")
            if split.ties
            else "No score equals the median."
        )
        yield (
            f"The {len(split.high)} patients were divided at their median "
            f"{found.patients.score.name}, {split.median:.6g}, into {split.high.sum()} high and "
            f"{(~split.high).sum()} low. {ties}"
        )
        yield Plot("split", partial(draw.split, found), "The scores and their median.")
        rows = [
            (name, _describe(column[~split.high]), _describe(column[split.high]))
            for name, column in found.patients.covariates.items()
        ]
        if rows:
            yield Table(pd.DataFrame(rows, columns=["Covariate", "Low", "High"]), words=True)

    def _components(self) -> Iterator[Block]:
        found = self.comparison
        yield Plot(
            "pca",
            partial(draw.components, found),
            "Each dot is a patient. Genes are centred, and neither scaled nor adjusted for "
            "covariates; a missing value is its gene's mean. Clusters that the groups do not "
            "explain may be batches, which belong among the covariates.",
        )
        shares = found.components.explained_by(found.split.high, found.patients.covariates)
        yield Table(shares.map("{:.0%}".format).reset_index(names="Share explained by"))

    def _genes(self) -> Iterator[Block]:
        found = self.comparison
        genes = found.genes[found.ranked].sort_values("p", kind="stable")
        yield Plot(
            "volcano",
            partial(draw.volcano, found, self.level),
            "Each dot is a gene. On a log2 scale the difference is the log2 fold change.",
        )
        top = genes[:_ROWS]
        intervals = map(
            partial(with_interval, digits=2), top["difference"], top["low"], top["high"]
        )
        table = {
            "Gene": top.index,
            "Difference (95% interval)": list(intervals),
            "t": top["t"].map("{:.2f}".format),
            "p": top["p"].map(_p_value),
            "FDR": top["fdr"].map(_p_value),
            "Patients": top["patients"],
        }
        yield Table(pd.DataFrame(table), f"The {len(top)} genes with the smallest p")
        shown = genes[:_HEAT_MAP_GENES].sort_values("t", ascending=False).index
        yield Plot(
            "heat_map",
            partial(draw.heat_map, found, shown),
            f"The {len(shown)} genes with the smallest p, before any adjustment for covariates. "
            "Dark grey is missing. They were chosen for differing, so they would separate the "
            "groups in pure noise too.",
        )

    def _pathways(self) -> Iterator[Block]:
        if (found := self.enrichment) is None:
            yield "No pathway was tested. Give a GMT file as gene_sets."
            return
        sets = found.sets
        both = sets.index[(sets["fdr"] < self.level) & (sets["camera_fdr"] < self.level)]
        yield Note(
            "Preranked GSEA permutes genes, not patients, as if genes were independent. A "
            "pathway's genes rise and fall together, so its p and FDR are optimistic. CAMERA "
            "allows for that correlation, and is the stricter test."
        )
        agreed = first_names(map(draw.set_name, both), 10) or "none"
        yield f"Found by both at FDR < {self.level:g}: {agreed}."
        top = sets[:_ROWS]
        yield Plot(
            "enrichment",
            partial(draw.normalised_scores, top, self.level),
            f"The {len(top)} sets with the smallest GSEA p. Colour is FDR < {self.level:g}.",
        )
        table = {
            "Gene set": top.index.map(draw.set_name),
            "Genes": top["genes"],
            "NES": top["nes"].map(partial(number, digits=2)),
            "GSEA p": top["p"].map(_p_value),
            "GSEA FDR": top["fdr"].map(_p_value),
            "Correlation": top["correlation"].map("{:z.2f}".format),
            "CAMERA FDR": top["camera_fdr"].map(_p_value),
        }
        yield Table(pd.DataFrame(table))
        captions = {
            name: f"NES {number(row['nes'], 2)}, GSEA FDR {_p_value(row['fdr'])}"
            for name, row in top[:_CURVES].iterrows()
        }
        yield Plot(
            "running_scores",
            partial(draw.running_sums, found, captions),
            "Genes are ranked by moderated t. Each tick is a gene of the set.",
        )

    def _methods(self) -> Iterator[Block]:
        found, covariates = self.comparison, list(self.comparison.patients.covariates)
        yield " ".join(self.notes.methods)
        yield (
            "Each gene's expression was fitted by a linear model on the group, "
            f"{f'adjusted for {listed(covariates)}' if covariates else 'with no covariates'}, and "
            "tested by the moderated t of limma (Smyth 2004) as radnet computes it, with "
            f"{found.degrees} residual and {found.prior_degrees:.3g} prior degrees of freedom. FDR "
            "is Benjamini and Hochberg's."
        )
        if self.enrichment:
            yield (
                f"The {len(self.enrichment.ranking):,} genes were ranked by t for preranked GSEA "
                f"(Subramanian et al. 2005; gseapy {version('gseapy')}, weight 1, "
                f"{self.enrichment.permutations:,} permutations refined by fgsea's multilevel "
                f"method, seed {self.seed}) of "
                f"{counted(len(self.enrichment.sets), 'gene set')}. A positive normalised "
                "enrichment score (NES) is enrichment in the high group. The same sets were "
                "tested by CAMERA (Wu and Smyth 2012), with each set's correlation measured from "
                "the model's residuals."
            )
        yield f"All results are in {listed(f'tables/{name}.csv' for name in self.tables())}."


def _describe(column: pd.Series) -> str:
    if column.dtype == float:
        return f"mean {column.mean():.4g}, SD {column.std():.3g}"
    return first_names(
        (f"{name} ({n})" for name, n in column.value_counts().sort_index().items()), 10
    )


def _p_value(p: float) -> str:
    return f"{p:.1e}" if p < 0.001 else number(p)
