"""radnet's own U-Net segmenter."""
