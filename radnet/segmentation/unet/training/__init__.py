"""Training the U-Net: its examples, patches and loss."""
