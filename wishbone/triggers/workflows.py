"""The bootstrap files in a folder, by name, and their sources."""

import os

from wishbone.actor.errors import WishboneError
from wishbone.config.blueprint import Blueprint

_EXTENSIONS = (".yaml", ".yml", ".cfg")


def workflows_in(folder: str) -> dict[str, str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise WishboneError(f"cannot list the workflows in {folder}: {error.strerror}") from None
    return {
        os.path.splitext(name)[0]: os.path.join(folder, name) for name in names if name.lower().endswith(_EXTENSIONS)
    }


def sources_of(blueprint: Blueprint) -> dict[str, str]:
    """Return the path of each `input.file`, by the module's name."""
    return {name: str(entry.arguments.get("path", "")) for name, entry in blueprint.file_inputs().items()}
