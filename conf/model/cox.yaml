# Penalised Cox regression, for survival.
name: cox
alpha: cv # the penalty; cv chooses it among the training patients, and 0 is plain Cox regression
l1_ratio: 0.0 # 0 is ridge, 1 the lasso, and between them the elastic net
ties: efron # or breslow
clinical_weight: 1.0 # lightens the penalty on data.clinical and age; null penalises all columns alike
emphasis: null # weigh each column by its score test to this power
ranks: false # true takes each measurement's place among the training cases
space:
  l1_ratio: [0.0, 0.5, 1.0]
