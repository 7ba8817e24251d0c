"""The metrics and likelihoods of each kind of outcome, on plain arrays."""
