# The member with the best AUC, R2 or C-index in cross-validation among the training patients.
name: best
method: best
members: >-
  ${by_task:[logistic,svm,knn,naive_bayes,forest,extra_trees,xgboost],
  [linear,forest,extra_trees,xgboost],[cox,forest,extra_trees,xgboost]}
