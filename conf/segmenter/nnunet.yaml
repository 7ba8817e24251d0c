# nnU-Net, trained on the masks of the training patients. It needs the extra `nnunet`, and a GPU.
name: nnunet
configuration: 3d_fullres # or 2d, 3d_lowres
folds: 5
epochs: ${by_budget:5,100,1000} # for each fold; nnU-Net's own default is 1000
steps_per_epoch: 250
gpu_memory_gb: 8 # what the patch and the batch are planned for
mirroring: true # average over flips, as nnU-Net does; false predicts up to 8 times faster
smallest_share: ${data.networks.smallest_share} # drop parts below this share of the largest part
review_above: 0.35 # the uncertainty above which a case gets the status review
seed: ${seed}

# A model that is used without training: nnU-Net's results folder, or another run's model/ folder.
path: null
channels: [] # our channel for each of its inputs, where their names are unclear
outputs: [] # our tissue or region, or null, for each label but the background; or [label:ours]
orientation: null # of its training files, such as LPS or RAS; null takes each scan as it is stored
