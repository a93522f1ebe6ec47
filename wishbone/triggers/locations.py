"""Turns a trigger's location into a folder, by filedatastores.properties."""

import os
import re
from pathlib import Path

from wishbone.config.problems import ConfigError, Place, Problem

_ENTRY = re.compile(r"\s*((?:\\.|[^\\=:\s])+)\s*[=:\s]\s*(.*)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")


class Locations:
    """A key names a data store, or is the start of a path that the value replaces. Letter case does not matter."""

    def __init__(self, path: str | None) -> None:
        self._stores: dict[str, str] = {}
        self._base = os.path.dirname(os.path.abspath(path or "."))
        try:
            text = Path(path).read_text(encoding="utf-8-sig") if path else ""
        except UnicodeDecodeError:
            raise ConfigError([Problem(Place(keys=(str(path),)), "the file is not UTF-8 text")]) from None
        for line in re.sub(r"(?<!\\)\\\n\s*", "", text).splitlines():
            if not line.lstrip().startswith(("#", "!")) and (entry := _ENTRY.match(line)):
                # Options such as `; flatten=true` are about showing the store.
                self._stores[_comparable(_unescaped(entry[1]))] = _unescaped(entry[2].partition(";")[0].strip())

    def folder_of(self, location: str) -> str | None:
        # Twice, since a store's folder may itself be a Windows path that is mapped.
        path = location
        for _ in range(2):
            if mapped := self._mapped(path):
                path = mapped if re.match(r"[A-Za-z]:|\\\\", mapped) else os.path.join(self._base, mapped)
        return os.path.abspath(path) if os.path.isdir(path) else _in_any_case(path) if path != location else None

    def _mapped(self, location: str) -> str | None:
        for name in sorted(self._stores, key=len, reverse=True):
            if f"{_comparable(location)}/".startswith(f"{name}/"):
                return self._stores[name].rstrip("/\\") + location.replace("\\", "/")[len(name) :]
        return None


def _in_any_case(path: str) -> str | None:
    """Windows paths are written in any case."""
    folder = os.sep
    for part in filter(None, os.path.abspath(path).split(os.sep)):
        names = (
            os.listdir(folder) if not os.path.isdir(os.path.join(folder, part)) and os.access(folder, os.R_OK) else []
        )
        folder = os.path.join(folder, next((name for name in sorted(names) if name.lower() == part.lower()), part))
        if not os.path.isdir(folder):
            return None
    return folder


def _comparable(name: str) -> str:
    return name.replace("\\", "/").rstrip("/").lower()


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else escape[1], text)
