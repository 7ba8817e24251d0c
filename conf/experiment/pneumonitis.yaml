# @package _global_
# "From pixels to prognosis": PET and CT of the lungs, six classifiers and their ensemble, and how
# stable SHAP and LIME are for each.
defaults:
  - override /data: chest_pet_ct
  - override /segmenter: lungs
  - override /features: pneumonitis
  - override /deep: cnn_score # LIME's overlay needs a model that sees the image
  - override /model: ensemble_of_six
  - override /search: bayesian
  - override /validation: three_way
  - override /incremental: channels
  - override /explain: overlay

target: pneumonitis
baselines: [xgboost, lightgbm, catboost, forest, logistic, dnn]
search:
  trials: ${by_budget:2,10,50}
inner_folds: ${by_budget:2,5,5}

# The paper's settings. A search starts from them, and search=none keeps them.
models:
  xgboost:
    max_depth: 5
    learning_rate: 0.1
    n_estimators: 100
    subsample: 0.8
    min_child_weight: 1
    gamma: 0
  lightgbm:
    max_depth: 8
    learning_rate: 0.05
    n_estimators: 200
    subsample: 0.7
    min_child_samples: 20
    colsample_bytree: 0.8
    num_leaves: 31
    space:
      n_estimators: [50, 100, 200, 300]
      num_leaves: [2, 4, 8, 16, 31]
      learning_rate: [0.01, 0.05, 0.1]
  catboost:
    depth: 6
    learning_rate: 0.1
    iterations: 150
    subsample: 0.9
    bootstrap_type: Bernoulli # which takes a subsample for any number of classes
    l2_leaf_reg: 3
