name: extra_trees
n_estimators: 300
min_samples_leaf: ${by_task:2,2,5} # for classes, regression and survival
max_features: ${by_task:sqrt,0.3,sqrt}
max_depth: null
space:
  min_samples_leaf: [1, 2, 5, 10]
  max_features: [sqrt, 0.1, 0.3]
