# 70/15/15. Neither held-out part is used to fit or choose anything.
name: holdout
test_share: 0.15
validation_share: 0.15
folds: ${by_budget:2,5,5}
