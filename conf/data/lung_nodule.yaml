# CT crops that each hold one nodule, or whole chest CTs, with or without a point.
target: malignancy
reference_predictors: [diameter_mm]
channels: { ct: ct }
segmenter: lung_nodule
labels: { nodule: 1 }
regions: { nodule: [nodule] }
ring_within: lung
networks:
  segmenter_spacing: 1.0
  segmenter_patch: 24
  smallest_share: 1.0
  crop_mm: 32
  crop_voxels: 32
  crop_margin_mm: 8
  cnn_dimensions: 2
  cnn_epochs: 50
