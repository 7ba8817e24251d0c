"""Habitats: subregions that mean the same in every patient, after Wu et al. (2018).

Each lesion is divided into supervoxels, and those of all training patients are clustered.
"""

# Part of the cache key: raise it with any change to a supervoxel or a habitat's features.
VERSION = 1
