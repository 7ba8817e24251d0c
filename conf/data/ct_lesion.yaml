# A whole CT in HU, with one lesion.
channels: { ct: ct }
spacing: 1.5
labels: { lesion: 1 }
regions: { lesion: [lesion] }
