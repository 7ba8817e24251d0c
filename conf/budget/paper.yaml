# What an experiment's paper spent, which can be hours. The run first prints an estimate.
name: paper
effort: 1
