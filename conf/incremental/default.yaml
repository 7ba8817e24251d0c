# Simple models on parts of the data, fitted on the same folds, which the model has to beat.
name: default
parts: [clinical, size, ith, channels, imaging] # each alone; also no_ith
columns: ${data.reference_predictors} # columns of the table to try alone, if it has them
model: { name: logistic, C: 30.0, emphasis: 1.0, max_iter: 2000 }
refit_primary: false # true fits the parts with the primary model, its selection and its search
