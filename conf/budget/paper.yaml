# The trials, folds and repeats of an experiment's paper, which can take hours.
name: paper
effort: 1
explained: null
