# Shipped weights for a CT crop of a nodule, or a whole CT with a point: checkpoints/lung_nodule.
name: lung_nodule
