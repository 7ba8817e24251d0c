# A synthetic cohort from three sites. Its figures say nothing about real patients.
demo:
  patients: 120
  seed: 0
target: grade # or os_days, with event=dead
clinical: [age, sex]
channels: { t1c: mr, flair: mr }
spacing: 2.5
labels: { oedema: 2, necrosis: 1, enhancing: 4 }
regions:
  wt: [oedema, necrosis, enhancing]
  tc: [necrosis, enhancing]
  et: [enhancing]
networks:
  segmenter_spacing: 2.5
  segmenter_steps: 150
  full_size_steps: 150
  crop_mm: 80
  crop_voxels: 16
