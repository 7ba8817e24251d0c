# @package _global_
# Without and with the CNN.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      deep: none,cnn
