# @package _global_
# With and without the habitats that features.habitats asks for.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.without: "[],[habitats]"
