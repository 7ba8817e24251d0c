# Multiplies training steps, epochs, trials and repeats.
name: default
effort: 1
