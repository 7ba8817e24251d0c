# The k columns with the largest F or, for survival, Cox score test.
anova:
  k: 50
  space:
    k: [20, 40, 60, 80, 100]
