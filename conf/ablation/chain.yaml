# @package _global_
# Links that are told nothing, the predictions before them, or the true classes.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      chain.upstream: none,predicted,labels
