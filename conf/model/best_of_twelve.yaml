defaults: [best]

members:
  - logistic
  - lda
  - tree
  - forest
  - gradient_boosting
  - adaboost
  - xgboost
  - lightgbm
  - catboost
  - svm
  - knn
  - mlp
