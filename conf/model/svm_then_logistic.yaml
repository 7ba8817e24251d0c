# @package _global_
# For a chain: an SVM for the grade, and logistic regression for any other target.
defaults:
  - logistic@model
  - _self_

model:
  space: { C: "${models.logistic.space.C}" }
links:
  grade: { model: svm }
