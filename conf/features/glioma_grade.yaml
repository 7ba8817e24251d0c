# Wavelet bands, five widths of LoG, square and square root: 1,502 features, and no ITH score.
defaults:
  - default
  - _self_

radiomics:
  mr:
    imageType:
      Wavelet: {}
      LoG: { sigma: [1.0, 2.0, 3.0, 4.0, 5.0] } # mm
      Square: {}
      SquareRoot: {}
ith: null
