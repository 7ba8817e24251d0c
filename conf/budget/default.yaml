name: default
effort: 1 # multiplies training steps, epochs, trials and repeats
