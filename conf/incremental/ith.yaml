# The primary model again, on the ITH score alone and on all else.
defaults: [default]

parts: [ith, no_ith]
refit_primary: true
