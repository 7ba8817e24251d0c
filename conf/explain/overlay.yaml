# The default, with LIME drawn over each channel's image.
defaults: [default]

maps: [lime]
