# Shipped weights for a CT crop of a nodule, or a whole chest CT: checkpoints/lung_nodule.
name: lung_nodule
