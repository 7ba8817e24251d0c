# A whole chest CT. Features are measured in the lungs.
channels: { ct: ct }
spacing: 2.0
labels: { lungs: 1 }
regions: { lungs: [lungs] }
segmenter: lungs
networks:
  segmenter_spacing: 4.0
  crop_mm: 352
