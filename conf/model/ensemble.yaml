name: ensemble
method: voting # the mean prediction; or stacking
# Change one with, say, models.forest.max_depth=4.
members: ["${by_task:logistic,linear,cox}", forest, xgboost]
