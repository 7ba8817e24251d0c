# The CNN as one cross-fitted score for every classifier, which makes a search over model=dnn cheap.
defaults: [cnn]

joint: false
