# The columns that differ between the classes, or go with the number or the hazard.
ttest:
  p: 0.05
