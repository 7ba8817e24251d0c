defaults:
  - run
  - _self_
  - explain: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # a run's model/ folder
input: null # a table, one patient's folder, or a folder of those
use_masks: true # false segments every case, even where the table gives a mask
dicom_seg: false # true also writes each mask of a DICOM case as a DICOM SEG, with its identifiers
coverage: 0.9 # how often the prediction set holds the true class
data:
  id: null # the column that names the cases; null is case_id, or a usual name such as ID
  patient: null # the column that names their patients; null is patient_id, PatientID, MRN, ...
  choose: {} # channel or mask: which series, volume or structure of a file
