"""The settings of `radnet genomics`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from radnet.genomics.enrichment import GseaSettings
from radnet.genomics.matrix import Duplicates, SampleAxis
from radnet.genomics.patients import PerPatient
from radnet.genomics.scale import Transform
from radnet.settings.commands import RunSettings
from radnet.settings.fields import OneOrMany, UserPath, composed


@dataclass(frozen=True, kw_only=True)
class GenomicsSettings(RunSettings):
    # Genes by samples, or the transpose: CSV, TSV, GCT or xlsx, gzipped or not.
    expression: UserPath | None = None
    # One or several tables with case_id, the score and the covariates.
    table: OneOrMany[UserPath] = ()
    # The column that is split at its median. None is the table's one ITH score.
    score: str | None = None
    # A GMT file. None tests no pathways.
    gene_sets: UserPath | None = None
    covariates: OneOrMany[str] = ()
    # Covariates whose numbers are codes, such as a batch.
    categorical: OneOrMany[str] = ()
    # The cases to use, as in {histology:adenocarcinoma,stage:[Tis,T1]}.
    only: dict[str, OneOrMany[str]] | None = None
    # Words that mean no value in the tables.
    missing: OneOrMany[str] = ()
    per_patient: PerPatient = "refuse"
    transform: Transform = "check"
    duplicates: Duplicates = "mean"
    samples_in: SampleAxis = "auto"
    gsea: GseaSettings = composed({"permutations": 1000, "min_size": 15, "max_size": 500})
    # What the page counts as a finding.
    fdr: Annotated[float, Interval(gt=0, lt=1)] = 0.05
