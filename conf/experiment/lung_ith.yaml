# @package _global_
# "Explainable machine learning integrating CT-derived intratumoral heterogeneity": the ITH score
# beside clinical and CT signs, and the best of twelve classifiers.
defaults:
  - override /data: lung_nodule
  - override /features: lung_ith
  - override /deep: none
  - override /model: best_of_twelve
  - override /search: grid
  - override /validation: seventy_thirty
  - override /incremental: ith

data:
  clinical:
    - age?
    - sex?
    - margin?
    - shape?
    - sphericity? # LIDC's rating of the shape
    - lobulation?
    - spiculation?
    - vascular_convergence?
    - vacuole?
    - pleural_indentation?

search:
  trials: ${by_budget:2,5,null}
inner_folds: ${by_budget:2,5,5}
