# The preset's own (data.segmenter): shipped weights or the lungs where those fit, or else monai.
defaults: [monai, _self_]
name: auto
