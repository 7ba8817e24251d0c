# The ITH score, the longest axial diameter and the mean attenuation.
defaults:
  - default
  - _self_

radiomics:
  ct:
    featureClass:
      shape: [Maximum2DDiameterSlice]
      firstorder: [Mean]
