"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from wishbone.actor.errors import ArgumentError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ArgumentError(
            f"this needs the package {module}; in Wishbone's folder, run: pip install '.[{extra}]'"
        ) from None
