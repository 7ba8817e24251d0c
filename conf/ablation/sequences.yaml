# @package _global_
# The four MRI sequences together and each alone, all without shape and clinical columns.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.only: "[t1,t1c,t2,flair],[t1],[t1c],[t2],[flair]"
