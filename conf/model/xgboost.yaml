name: xgboost
n_estimators: ${by_task:200,200,100} # for classes, regression and survival
max_depth: ${by_task:3,3,2}
learning_rate: 0.04
subsample: 0.8
colsample_bytree: ${by_task:0.2,0.5,0.5}
min_child_weight: 0.5 # XGBoost's own 1 allows no split among a dozen patients
max_bin: 32
space:
  n_estimators: [50, 100, 200, 400]
  max_depth: [1, 2, 3, 5]
  learning_rate: [0.01, 0.04, 0.1]
  colsample_bytree: [0.1, 0.2, 0.5]
