# 92 features of each sequence and 14 of shape, in each of three regions, and two flags.
defaults:
  - all
  - _self_

filters: [Original] # any of the others gives 92 more for each of its images
regions: [wt, tc, ncr]
flags: [et, ed]
radiomics:
  mr:
    imageType:
      LoG: { sigma: [3.0] }
    featureClass:
      shape: null
      firstorder: null
      # All but SumAverage, which is twice JointAverage.
      glcm:
        [
          Autocorrelation, ClusterProminence, ClusterShade, ClusterTendency, Contrast, Correlation,
          DifferenceAverage, DifferenceEntropy, DifferenceVariance, Id, Idm, Idmn, Idn, Imc1, Imc2,
          InverseVariance, JointAverage, JointEnergy, JointEntropy, MCC, MaximumProbability,
          SumEntropy, SumSquares,
        ]
      gldm: null
      glrlm: null
      glszm: null
      ngtdm: null
ith: null
