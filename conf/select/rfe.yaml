# Recursive elimination, down to the size with the best cross-validated AUC, R2 or C-index.
rfe:
  ranker: xgboost # or logistic for classes, linear for other outcomes
  step: 0.4 # share that is dropped in each round
  folds: ${inner_folds}
  repeats: ${inner_repeats}
