"""File paths that are made from events."""

import os
import re

from wishbone.actor.errors import Undeliverable


def fixed_folder(template: str) -> str:
    """Return the folder that a path names before its first template."""
    return os.path.dirname(re.split(r"\{[{%]", template)[0])


def check_inside(path: str, folder: str) -> None:
    """Refuse a path that does not name a file below a folder, links included."""
    if "\0" in path:
        raise Undeliverable(f"the path {path!r:.300} holds a NUL")
    real_folder, real_path = os.path.realpath(folder), os.path.realpath(path)
    climbs = ".." in path.removeprefix(folder).split(os.sep)
    if climbs or os.path.commonpath([real_folder, real_path]) != real_folder:
        raise Undeliverable(f"the path {path!r:.300} leads out of {folder or 'the working directory'}")
    if path.endswith(os.sep) or real_path == real_folder:
        raise Undeliverable(f"the path {path!r:.300} names no file")
