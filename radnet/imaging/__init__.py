"""From the scanner's files to scans on one grid, with quality checks."""

import lazy_loader

# The names in __init__.pyi load on first use, so that importing a grid does not import DICOM.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
