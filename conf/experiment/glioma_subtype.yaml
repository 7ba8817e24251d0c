# @package _global_
# "Radiomics-based method for predicting the glioma subtype": four sequences, three regions, and a
# chain from grade to IDH to 1p/19q.
defaults:
  - override /data: glioma
  - override /features: glioma_subtype
  - override /deep: none
  - override /select: anova
  - override /model: svm_then_logistic
  - override /search: random
  - override /validation: repeated
  - override /explain: primary

data:
  regions: { ncr: [necrosis], ed: [oedema] }
  clinical: ["age?"]

target: [grade, "idh?", "codel?"]
# These take effect with features.filters=[Original,SquareRoot,LoG], the paper's final pipeline.
links:
  grade: { filter: Original }
  idh: { filter: SquareRoot }
  codel: { filter: LoG }
models: # with ANOVA's five sizes, enough for 50 different trials
  svm:
    space: { C: [0.001, 0.01, 0.1, 1.0, 10.0, 100.0] }
  logistic:
    space: { C: [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0] }
search:
  trials: ${by_budget:3,15,50}
inner_folds: ${by_budget:2,5,5}
threshold: f1
validation:
  repeats: ${by_budget:3,10,51}
