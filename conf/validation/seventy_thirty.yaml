# Cross-validation among 70% of the patients, then one look at the other 30%.
name: holdout
test_share: 0.3
folds: ${by_budget:2,5,5}
