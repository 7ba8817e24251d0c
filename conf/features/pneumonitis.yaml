# Shape, first order and three texture classes, unfiltered and in wavelet bands. No ITH score.
defaults:
  - filtered
  - _self_

filters: [Original, Wavelet]
radiomics:
  ct:
    featureClass: &classes { shape: null, firstorder: null, glcm: null, glrlm: null, glszm: null }
  pet:
    featureClass: *classes
ith: null
