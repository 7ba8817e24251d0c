# A network for each fold, trained on the masks of the training patients.
# auto is planned from the cohort and the card's memory, or for unet taken from data.networks.
name: monai
path: null # a run's model/ folder, or a MONAI bundle's folder or hub name; nothing is then trained
channels: [] # for a bundle with unclear metadata: our channel for each of its inputs,
outputs: [] # the tissue of each of its outputs but the background (null leaves one out),
orientation: null # and how its training files were stored, such as RAS
start: null # weights to go on training from: glioma, lung_nodule, or a run's model/ folder
network: auto # unet, segresnet or dynunet; auto is segresnet on a GPU, and unet on a CPU
spacing: auto # mm
filters: auto # on each level, such as [8, 24, 48, 96]
symmetry: false # for brain MRI: also see each image reflected in the midline
refine: false # correct the outline on voxels of half the spacing
soft_tissue: false # for CT: also see a narrow window
chest: false # for CT: learn from whole chests at several scales, and search such scans
patch: auto # voxels along each edge
batch_size: auto # on each device
steps: auto # for each fold
learning_rate: 0.008
channel_dropout: 0 # the share of patches that lose channels; above 0, a case may lack some
transplants: 0 # the share of lesions that are moved into another patient
devices: 1 # GPUs that train each network together
folds: 2
threshold: 0.4 # the probability at which a region is cut
smallest_share: ${data.networks.smallest_share} # drop parts below this share of the largest part
confidence_share: 0 # drop parts whose confidence is below this share of the surest part's
smallest_inner: 0 # mm3; a smaller innermost region joins the tissue around it
review_above: 0.35 # the uncertainty above which a case gets the status review
seed: ${seed}
