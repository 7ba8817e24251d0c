# @package _global_
# The table's masks, and automatic ones.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      segmenter: manual,auto
