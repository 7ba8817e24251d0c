name: default
# How many cases training explains, held-out ones first; null is all, as in prediction.
cases: ${oc.select:budget.explained,20}
baselines: true # false explains the primary model alone
stability_cases: 6 # explained again after each change of seed, refit and contour
refits: ${scaled:3,${oc.select:budget.effort,1}} # models from the validation's folds
top: 10 # features that count as the top ones when explanations are compared
shap_permutations: 1 # pairs of orders for each background row, where SHAP is not exact
lime_samples: 2000 # at least three for each feature
gradient_steps: 16
maps: [gradcam, integrated_gradients] # on the image; also lime
