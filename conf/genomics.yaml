defaults:
  - run
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

expression: null # genes by samples, or the transpose: CSV, TSV, GCT or xlsx, gzipped or not
table: null # case_id and the score; or several tables, as in [features.csv,clinical.csv]
score: null # the column that is split at its median; null is the table's one ITH score
gene_sets: null # a GMT file; null tests no pathways
covariates: [] # columns to adjust for, as in [age,site]
categorical: [] # covariates whose numbers are codes, such as a batch
only: null # the cases to use, as in "{histology:adenocarcinoma,stage:[Tis,T1]}"
missing: [] # words that mean no value in the tables, as in "[Not Collected]"
per_patient: refuse # with several cases of a patient: refuse, highest (by score) or mean

transform: check # check refuses what is not a log scale; counts; log2 is log2(x + 1); none
duplicates: mean # of a gene's several rows; highest takes the row with the highest mean
samples_in: auto # the edge that has the table's ids; or columns, rows

gsea:
  permutations: 1000 # smaller p values are then refined by the multilevel method
  min_size: 15 # a set's genes in the matrix
  max_size: 500
fdr: 0.05 # what the page counts as a finding
