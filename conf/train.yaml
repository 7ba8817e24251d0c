defaults:
  - run
  - _self_
  - segmenter: auto
  - features: default
  - deep: cnn
  - harmonize: none
  - select: none # or a sequence: select=[correlation,ttest,rfe]
  - balance: none
  - model: auto
  - search: none
  - validation: holdout
  - incremental: default
  - reproducibility: default
  - explain: default
  - budget: default
  - data: demo
  # The settings that apply where a step is named in baselines, members or links.
  - select@selectors: [correlation, ttest, anova, lasso, rfe]
  - model@models.adaboost: adaboost
  - model@models.auto: auto
  - model@models.best: best
  - model@models.catboost: catboost
  - model@models.dnn: dnn
  - model@models.ensemble: ensemble
  - model@models.extra_trees: extra_trees
  - model@models.forest: forest
  - model@models.gradient_boosting: gradient_boosting
  - model@models.knn: knn
  - model@models.lda: lda
  - model@models.lightgbm: lightgbm
  - model@models.logistic: logistic
  - model@models.mlp: mlp
  - model@models.naive_bayes: naive_bayes
  - model@models.perceptron: perceptron
  - model@models.svm: svm
  - model@models.tree: tree
  - model@models.xgboost: xgboost
  # A paper's whole method, and a sweep over one of its choices.
  - experiment: null
  - ablation: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

target: ${data.target} # the outcome column, or a list of them for a chain
positive: ${data.positive} # the positive class(es); otherwise the finding, or the rarer class
baselines: [] # other classifiers to fit on the same folds, such as [logistic,xgboost]
groups: # clinical, shape, radiomics, ith, deep, a channel, region, filter or column
  only: []
  without: []
select: {}
select_clinical: false # true lets selection drop clinical columns
calibration: none # or sigmoid
threshold: 0.5 # or youden, f1; for two classes
inner_folds: 5 # for searches, elimination, stacking, calibration, thresholds and chains
inner_repeats: 1 # of those folds, in searches and elimination
subgroups: ["sex?", "age>60?", "site?"] # a column, or a number and a cut; ? skips one that is absent
figures: true # false leaves the plots out of the report, which saves a few seconds
estimate: ${by_budget:false,false,true} # first print how long the classifiers will take
links: {} # target: its own model, select, only, without, filter
chain:
  upstream: predicted # what a link is told of those before it; or none, or labels (an ablation)
  subtypes: # decoded when the targets and their classes are these
    LGG mutant codeleted: { grade: LGG, idh: mutant, codel: codeleted }
    LGG mutant intact: { grade: LGG, idh: mutant, codel: intact }
    LGG wildtype: { grade: LGG, idh: wildtype, codel: intact }
    GBM mutant: { grade: GBM, idh: mutant, codel: intact }
    GBM wildtype: { grade: GBM, idh: wildtype, codel: intact }

# A `data` preset, or your own file, changes these.
data:
  table: null # the cohort table
  id: null # the column that names the cases; null is case_id, or a usual name such as ID
  patient: null # the column that names their patients; null is patient_id, PatientID, MRN, ...
  clinical: [] # columns that the model may use; "name?" skips one that is absent
  features: [] # with data=table, the predictors, such as [original_*]; empty is every measurement
  ignore: [] # columns to leave out; * stands for any text
  reference_predictors: []
  target: null
  positive: []
  channels: {} # name: mr, ct or pet
  reference: null # the channel on whose grid masks are written; null is the first
  spacing: 1.0 # mm, of the grid on which features are measured; null keeps each image's own
  normalise: true # false measures MRI on the scanner's own scale, not as z-scores
  labels: {} # tissue: its value(s) in a mask, outermost tissue first; empty is one lesion
  regions: {} # region: its tissues, whole lesion first; empty is the whole lesion alone
  brain: null
  choose: {} # channel or mask: which series, volume or structure of a file
  demo: null
  segmenter: monai # what segmenter=auto means
  networks: # what suits this anatomy
    segmenter_spacing: 2.0
    segmenter_patch: 32
    segmenter_steps: 1500
    smallest_share: 0.1
    crop_mm: 128
    crop_voxels: 32
