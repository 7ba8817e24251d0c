# The mean probability of four different classifiers. docs/models.md says why these.
name: auto
method: voting
members:
  focused: { name: logistic, C: 30.0, emphasis: 1.0, max_iter: 2000 }
  broad: { name: logistic, C: 30.0, emphasis: 0.5, max_iter: 2000 }
  svm: { name: svm, C: 5.0, gamma: 0.25, class_weight: balanced, emphasis: 0.5 }
  xgboost: ${models.xgboost}
# For other outcomes, the mean of these models' predictions.
members_for:
  survival:
    focused: { name: cox, alpha: 0.01, emphasis: 0.5, clinical_weight: 1.0, ranks: true }
    broad: { name: cox, alpha: 0.003, emphasis: 0.0, clinical_weight: 1.0, ranks: true }
    cautious: { name: cox, alpha: 0.03, emphasis: 0.0, clinical_weight: 1.0, ranks: true }
    trees: { name: extra_trees, n_estimators: 60, min_samples_leaf: 5, max_features: sqrt }
  regression:
    linear: { name: linear, alpha: cv, clinical_weight: 1.0 }
    trees: { name: extra_trees, n_estimators: 60, min_samples_leaf: 2, max_features: 0.3 }
    xgboost: ${models.xgboost}
