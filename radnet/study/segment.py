"""`radnet segment`: extraction that stops at the masks."""

from collections.abc import Mapping
from typing import Any

from radnet.study import extract


def run(values: Mapping[str, Any]) -> int:
    return extract.run(values, with_features=False)
