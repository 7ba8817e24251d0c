"""From raw MRI, CT or PET to an explained prediction."""

import lazy_loader

# __init__.pyi lists the API. Each name is imported on first use, so that `radnet --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
