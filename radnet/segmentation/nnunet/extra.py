"""nnU-Net is an optional install."""

from importlib.util import find_spec

from radnet.errors import MissingExtraError


def require_nnunet() -> None:
    if find_spec("nnunetv2") is None:
        raise MissingExtraError("segmenter=nnunet", "nnunet")
