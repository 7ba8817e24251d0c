# @package _global_
# Features that are already computed: every column of measurements in data.table.
defaults:
  - override /deep: none
