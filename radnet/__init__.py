"""From raw MRI, CT or PET to an explained prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radnet.features.ith import ith_score
    from radnet.features.radiomics import extract_features
    from radnet.model.prediction import load_model

__all__ = ["extract_features", "ith_score", "load_model"]

_MODULES = {
    "extract_features": "radnet.features.radiomics",
    "ith_score": "radnet.features.ith",
    "load_model": "radnet.model.prediction",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `radnet --help` does not wait for the scientific stack."""
    if name not in _MODULES:
        raise AttributeError(f"module 'radnet' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
