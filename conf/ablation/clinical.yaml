# @package _global_
# No clinical column, age, and age with sex.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.clinical: "[],[age],[age,sex]"
