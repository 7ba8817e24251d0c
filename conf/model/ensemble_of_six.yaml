defaults: [ensemble]

members: [xgboost, lightgbm, catboost, forest, logistic, dnn]
