# Shipped weights for any of T1, T1c, T2 and FLAIR: checkpoints/glioma.
name: glioma
