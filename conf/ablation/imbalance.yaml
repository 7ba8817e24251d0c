# @package _global_
# Each way of evening out the classes.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      balance: none,weights,undersample,oversample,smote,svm_smote,borderline_smote
