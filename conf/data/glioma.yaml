# Four brain MRI sequences, with BraTS' labels.
target: grade
channels: { t1: mr, t1c: mr, t2: mr, flair: mr }
reference: t1c
segmenter: glioma
labels: { oedema: 2, necrosis: 1, enhancing: [4, 3] } # BraTS changed 4 to 3 in 2023
regions:
  wt: [oedema, necrosis, enhancing] # whole tumour
  tc: [necrosis, enhancing] # tumour core
  et: [enhancing]
brain:
  register: true
  strip_skull: true
  n4: false
  atlas: null # a skull-stripped T1 image to register to
