# @package _global_
# With and without the rings that features.rings asks for.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.without: "[],[rings]"
