"""Finds modules, protocols and functions: by entry point, or in a file."""

import os
import re
import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from wishbone.actor.errors import WishboneError, describe, unknown

_GROUP = re.compile(
    r"[^.]+\.(module\.(flow|process|input|output)|protocol\.(decode|encode)|function\.(module|template))"
)
_IN_FILE = re.compile(r"([^\0]+\.py):([\w.]+)")


class ComponentError(WishboneError):
    """A component cannot be found or loaded."""


@cache
def installed() -> dict[str, metadata.EntryPoint]:
    """Return every component by its full name. None is loaded."""
    found: dict[str, metadata.EntryPoint] = {}
    for distribution in metadata.distributions():
        for entry in distribution.entry_points:
            if _GROUP.fullmatch(entry.group):
                found.setdefault(f"{entry.group}.{entry.name}", entry)
    return found


def find(name: Any, prefix: str, folder: str = ".") -> Any:
    """Load a component. A short name gets its missing parts from `prefix`, such as `wishbone.module`."""
    if callable(name):
        return name
    if not isinstance(name, str):
        raise ComponentError(f"expected the name of a component, got {name!r}")
    if in_file := _IN_FILE.fullmatch(name):
        return _find_in_file(os.path.join(folder, in_file[1]), in_file[2])
    if name.endswith(".py"):
        raise ComponentError(f"name the class or function too, as in {name}:name")
    parts, defaults = name.split("."), prefix.split(".")
    full_name = ".".join(defaults[: max(4 - len(parts), 0)] + parts)
    if len(parts) == 3 or full_name not in installed():
        raise ComponentError(_not_found(name, prefix))
    return load_installed(full_name)


def load_installed(full_name: str) -> Any:
    try:
        return installed()[full_name].load()
    except (Exception, SystemExit) as error:
        raise ComponentError(f"cannot load {full_name}: {_explain(error)}") from error


def forget_files() -> None:
    """Have code in files read again when it is next asked for."""
    _import_file.cache_clear()


def _not_found(name: str, prefix: str) -> str:
    kind = prefix.split(".", 1)[1]
    known = [full.removeprefix(f"{prefix}.") for full in installed() if full.split(".", 1)[1].startswith(kind)]
    message = unknown(kind.split(".")[0], name.removeprefix(f"{prefix}."), known)
    last_word = name.rpartition(".")[2]
    same_end = [short for short in known if name.endswith(f".{short}")] or [
        short for short in known if short.endswith(f".{last_word}")
    ]
    if same_end:
        message = f"unknown {kind.split('.')[0]} {name!r}; did you mean {' or '.join(map(repr, sorted(same_end)))}?"
    return f"{message} (names of three parts belong to Wishbone 2)" if name.count(".") == 2 else message


def _find_in_file(path: str, name: str) -> Any:
    code = _import_file(os.path.realpath(path))
    if not hasattr(code, name):
        own = [key for key, value in vars(code).items() if getattr(value, "__module__", None) == code.__name__]
        raise ComponentError(f"{os.path.basename(path)}: {unknown('name', name, own)}")
    return getattr(code, name)


@cache
def _import_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise ComponentError(f"there is no file {path}")
    specification = util.spec_from_file_location("wishbone_local" + re.sub(r"\W", "_", path[:-3]), path)
    assert specification
    code = sys.modules[specification.name] = util.module_from_spec(specification)
    # So that it can import its neighbours; last, so that none of them hides a library.
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    try:
        # From the source, since a cached .pyc misses an edit within the same second.
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(code))
    except (Exception, SystemExit) as error:
        lines = [f", line {frame.lineno}" for frame in extract_tb(error.__traceback__) if frame.filename == path]
        raise ComponentError(f"cannot load {os.path.basename(path)}{''.join(lines[-1:])}: {_explain(error)}") from error
    return code


def _explain(error: BaseException) -> str:
    if isinstance(error, ImportError) and (error.name or "").startswith("wishbone."):
        missing = str(error).partition(" (")[0]
        return f"{missing}. It seems to be written for Wishbone 3; docs/wishbone3.md says how to port it"
    return describe(error)
