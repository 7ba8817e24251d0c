"""radnet's own U-Net: its training, and its masks."""
