# @package _global_
# MRI as z-scores, and on the scanner's own scale.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.normalise: true,false
