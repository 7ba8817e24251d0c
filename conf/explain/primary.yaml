# The default, for the primary model alone.
defaults: [default]

baselines: false
