"""nnU-Net: trained on a cohort, or loaded from a results folder."""
