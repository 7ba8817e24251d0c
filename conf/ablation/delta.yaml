# @package _global_
# With and without the changes that features.delta asks for.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.without: "[],[delta]"
