"""Libraries that come with an extra."""

import shlex
import sys
from importlib import import_module
from typing import Any

from wishbone.actor.errors import ArgumentError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ArgumentError(how_to_get(extra)) from None


def how_to_get(extra: str) -> str:
    """Name the libraries themselves: `.[extra]` needs a checkout, and `wishbone[extra]` may fetch another project."""
    from importlib.metadata import requires

    libraries = [line.partition(";")[0] for line in requires("wishbone") or () if line.endswith(f'extra == "{extra}"')]
    return f"this needs the extra {extra!r}; run: {shlex.join([sys.executable, '-m', 'pip', 'install', *libraries])}"
