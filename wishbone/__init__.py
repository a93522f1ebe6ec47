"""An event router. These names are its public interface; `wishbone.testing` has the rest.

They load on first use, so that the command can patch the standard library before they do.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wishbone.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Looking for a subpackage, `from wishbone import cli`, asks here first.
    if name[0].isupper() or name in ("load", "in_thread", "send", "threaded", "__all__"):
        return getattr(import_module("wishbone.api"), name)
    raise AttributeError(f"module 'wishbone' has no attribute {name!r}")
