# Every combination in the `space` of the model and of each selection step.
name: grid
trials: null # a number tries only so many, drawn at random
