# @package _global_
# "Radiomics-based machine learning for glioma grade classification": T1c alone, three selection
# steps, and ten classifiers on the same folds.
defaults:
  - override /data: glioma
  - override /features: glioma_grade
  - override /deep: none
  - override /select: [correlation, ttest, rfe]
  - override /model: xgboost
  - override /search: grid
  - override /validation: seventy_thirty
  - override /explain: primary

data:
  channels: { t1: null, t2: null, flair: null }
  regions: { tc: null, et: null }
  brain: { n4: true }

baselines:
  [adaboost, extra_trees, gradient_boosting, logistic, lightgbm, mlp, naive_bayes, forest, svm]
search:
  trials: ${by_budget:2,10,null}
inner_folds: ${by_budget:3,5,10}
inner_repeats: ${by_budget:1,1,10}
threshold: youden
subgroups: ["sex?", "age>60?", "idh?", "codel?", "mgmt?"]
