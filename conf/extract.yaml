defaults: [train, _self_]

checkpoint: null # a run's model/ folder, whose preprocessing, segmenter and features are used
input: null # in place of data.table: a table, one patient's folder, or a folder of those
dicom_seg: false # true also writes each mask of a DICOM case as a DICOM SEG, with its identifiers
