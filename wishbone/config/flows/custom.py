"""Finds the class of a custom action without running any file."""

import ast
import glob
import os
import site
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def find_action(action_type: str) -> str | None:
    """Return `file:Class` for the class whose `type` this is."""
    seen = set()
    for path in _candidates():
        if os.path.basename(path) not in seen:
            seen.add(os.path.basename(path))
            with suppress(OSError, SyntaxError, ValueError):
                for node in ast.parse(Path(path).read_bytes()).body:
                    if isinstance(node, ast.ClassDef) and _type_of(node) == action_type:
                        return f"{os.path.abspath(path)}:{node.name}"
    return None


def _candidates() -> Iterator[str]:
    yield from sorted(glob.glob("*Action.py"))
    yield from sorted(glob.glob("**/Actions/*Action.py", recursive=True))
    for folder in map(glob.escape, site.getsitepackages()):
        yield from sorted(glob.glob(f"{folder}/Actions/*Action.py") + glob.glob(f"{folder}/*/Actions/*Action.py"))


def _type_of(definition: ast.ClassDef) -> object:
    for statement in definition.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="type")], value=ast.Constant(value=value)):
                return value
            case ast.AnnAssign(target=ast.Name(id="type"), value=ast.Constant(value=value)):
                return value
    return None
