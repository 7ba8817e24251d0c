# The primary model again, on each modality or sequence alone.
defaults: [default]

parts: [channels]
refit_primary: true
