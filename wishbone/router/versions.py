"""Tells whether a module is the same in two blueprints."""

import os
import re
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from wishbone.config.blueprint import Blueprint, ModuleEntry

# A JSON string that names a Python file, or something in one.
_CODE = re.compile(r'"([^"]+\.py)(?::[\w.]+)?"')


class Versions:
    """A digest of all that each module is made from, with local code as it is now."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.code_files: set[str] = set()
        self.by_module = {name: self._version(entry) for name, entry in blueprint.modules.items() if entry}
        self.by_module |= {name: _text(entry).encode() for name, entry in blueprint.route_ends().items()}

    def _version(self, entry: ModuleEntry) -> bytes:
        blueprint = self._blueprint
        functions = [blueprint.module_functions.get(name) for names in entry.functions.values() for name in names]
        text = _text([replace(entry, description=""), blueprint.protocols.get(entry.protocol or ""), functions])
        words = set(re.findall(r"\w+", re.sub(r"\\.", " ", text)))
        text += _text([one for one in sorted(blueprint.template_functions.items()) if one[0] in words])
        digest = blake2b(text.encode())
        for name in _CODE.findall(text):
            with suppress(OSError, ValueError), open(os.path.join(blueprint.folder, name), "rb") as file:
                digest.update(file.read())
                self.code_files.add(file.name)
        return digest.digest()


def _text(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=_plain).decode()


def _plain(value: object) -> Any:
    return repr(value) if callable(value) else getattr(value, "__dict__", None) or repr(value)
