# @package _global_
# With experiment=glioma_subtype or features=all: each filter alone.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features.filters: "[Original],[Wavelet],[LoG],[Square],[SquareRoot],[Logarithm],[Exponential],[Gradient],[LBP3D]"
