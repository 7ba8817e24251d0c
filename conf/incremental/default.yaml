# Simple models on parts of the data, fitted on the same folds, which the model has to beat.
name: default
# Each alone; also no_ith. Regression and survival add clinical_size, the two together.
parts: >-
  ${by_task:[clinical,size,ith,channels,imaging,rings,habitats,delta],
  [clinical,size,clinical_size,ith,channels,imaging,rings,habitats,delta],
  [clinical,size,clinical_size,ith,channels,imaging,rings,habitats,delta]}
columns: ${data.reference_predictors} # columns of the table to try alone, if it has them
model: { name: logistic, C: 30.0, emphasis: 1.0, max_iter: 2000 }
model_for:
  regression: { name: linear, alpha: 0.003, emphasis: 1.0, clinical_weight: 1.0 }
  survival: { name: cox, alpha: 0.01, emphasis: 0.5, clinical_weight: 1.0, ranks: true }
refit_primary: false # true fits the parts with the primary model, its selection and its search
