# @package _global_
# For a chain: an SVM for the grade, and logistic regression for any other target.
model: ${models.logistic}
links:
  grade: { model: svm }
