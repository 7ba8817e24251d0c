# Recursive elimination, down to the size with the best cross-validated AUC.
rfe:
  ranker: xgboost # or logistic
  step: 0.4 # share that is dropped in each round
  folds: ${inner_folds}
  repeats: ${inner_repeats}
