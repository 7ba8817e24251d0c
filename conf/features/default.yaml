# Shape, first order and five texture classes on the unfiltered image: 107 features.
engine: radnet # or pyradiomics, which needs the extra of that name
params: null # a PyRadiomics parameter file that alone decides, on each image's own voxels
filters: null # some of the preset's image types, such as [Original,LoG]; null is all of them
regions: null # those of data.regions that are measured; null is all
flags: null # those that get a column for being present; null is all but the whole lesion
absent_size: 0.0 # the volume, area and lengths of a region that a case lacks; null is missing
rings: [] # widths in mm of the tissue around the lesion, such as [3,5]
ring_within: ${data.ring_within} # body, or lung to leave out the chest wall
ring_margins: null # [x,y,z]: how far beyond the lesion's box rings reach; null is what all crops have
habitats: null # how many subregions to cluster the lesions into, or auto
delta: null # absolute or relative: the change from each patient's first timepoint
timepoints: [] # the two that delta compares, such as [pre,post]; empty is each patient's first two
maps: [] # features that extract writes as images, such as [original_glcm_Entropy]

# PyRadiomics parameters for each modality. Images arrive on an isotropic grid.
# voxelArrayShift keeps Energy from counting dark voxels as bright ones.
radiomics:
  mr: # z-scored; MRI has no absolute scale, so the bins follow each region's range
    setting: { binCount: 32 }
    imageType:
      Original: { voxelArrayShift: 3 }
  ct: # HU
    setting: { binWidth: 25 }
    imageType:
      Original: { voxelArrayShift: 1000 }
  pet: # SUV
    setting: { binWidth: 0.25 }
    imageType:
      Original: {}

# null leaves the score out. Also: window, scaling (minmax, standard, none), starts, dimensions (2 or 3), seed.
ith:
  mr: { clusters: 5, bin_width: "${if_z_scored:0.1,25.0}" }
  ct: { clusters: 5, bin_width: 25.0 }
  pet: { clusters: 5, bin_width: 0.25 }
