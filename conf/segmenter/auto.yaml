# A U-Net for each fold, trained on the masks of the training patients.
name: monai
path: null # another run's model/ folder, whose segmenter is used without training
spacing: ${data.networks.segmenter_spacing} # mm
filters: [8, 16, 32, 64]
patch: ${data.networks.segmenter_patch} # voxels along each edge
batch_size: 4
steps: ${scaled:${data.networks.segmenter_steps},${budget.effort}} # for each fold
learning_rate: 0.005
folds: 2
smallest_share: ${data.networks.smallest_share} # drop parts below this share of the largest part
seed: ${seed}
