# @package _global_
# With and without the ITH score.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.without: "[],[ith]"
