# @package _global_
# No harmonisation, and the three kinds of ComBat.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      harmonize: none,combat_no_eb,combat,combat_nonparametric
