# Penalised least squares, for task=regression. The settings are those of cox.
name: linear
alpha: cv
l1_ratio: 0.0
clinical_weight: 1.0
emphasis: null
ranks: false
space:
  l1_ratio: [0.0, 0.5, 1.0]
