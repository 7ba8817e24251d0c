# A whole chest in CT (HU) and PET (SUV). Features are measured in the lungs.
channels: { ct: ct, pet: pet }
spacing: 2.5
labels: { lungs: 1 }
regions: { lungs: [lungs] }
segmenter: lungs
networks:
  segmenter_spacing: 4.0
  crop_mm: 352
