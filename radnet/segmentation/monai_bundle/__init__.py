"""MONAI bundles, from a folder or the model zoo."""
