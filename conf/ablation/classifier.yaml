# @package _global_
# The seven classifiers of the subtype paper.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: svm,perceptron,logistic,tree,forest,extra_trees,gradient_boosting
