"""The limit on how deeply decoded data may nest."""

from gc import get_referents
from typing import Any

MAX_DEPTH = 200
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


def check_depth(values: list[Any]) -> None:
    """Refuse freshly decoded values that later steps could not copy or encode."""
    # The garbage collector lists the members of many containers in one call.
    for _ in range(MAX_DEPTH):
        values = get_referents(*values)
        if not values:
            return
    if any(isinstance(value, dict | list) for value in values):
        raise ValueError(TOO_DEEP)
