"""Field paths such as `data.users[0].name`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from wishbone.actor.errors import FieldError
from wishbone.actor.values import MISSING, kind_of

Keys = tuple[str | int, ...]

_PATH = re.compile(r"[^.\[\]]+(?:\.[^.\[\]]+|\[-?\d{1,99}\])*")
_STEP = re.compile(r"([^.\[\]]+)|\[(-?\d+)\]")


@lru_cache(maxsize=4096)
def parse_path(path: str | None) -> Keys:
    """Split a path into keys and list positions. No keys at all means the whole event."""
    if path in (None, "", "."):
        return ()
    if not isinstance(path, str) or not _PATH.fullmatch(path):
        raise FieldError(f"{path!r} is not a field path such as data.users[0].name")
    return tuple(key or int(position) for key, position in _STEP.findall(path))


def read(value: Any, keys: Keys) -> Any:
    """Return what the keys lead to, or MISSING."""
    for key in keys:
        if type(key) is str:
            if type(value) is not dict and not isinstance(value, dict):
                return MISSING
            value = value.get(key, MISSING)
        elif isinstance(value, list | tuple) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            return MISSING
    return value


def read_each(values: Sequence[Any], keys: Keys) -> Sequence[Any]:
    for key in keys:
        if isinstance(key, str):
            values = [value.get(key, MISSING) if isinstance(value, dict) else MISSING for value in values]
        else:
            values = [read(value, (key,)) for value in values]
    return values


def write_each(values: Sequence[Any], keys: Keys, news: Sequence[Any]) -> list[Any] | None:
    """Do `write` to each of many plain mappings, or else return None. Nothing new may be MISSING."""
    key, nothing = keys[0], dict[str, Any]()
    if not isinstance(key, str) or set(map(type, values)) != {dict}:
        return None
    inner = write_each([value.get(key, nothing) for value in values], keys[1:], news) if keys[1:] else news
    if inner is None:
        return None
    copies = list(map(dict.copy, values))
    for copy, new in zip(copies, inner, strict=True):
        copy[key] = new
    return copies


def write(value: Any, keys: Keys, new: Any, *, in_place: bool = False) -> Any:
    """Return `value` with `new` at the keys, copying only what lies on the way.

    Absent parents are created. Writing MISSING removes the last key.
    """
    if not keys:
        return new
    key = keys[0]
    if new is MISSING and read(value, keys) is MISSING:
        return value
    container: Any
    if isinstance(key, int):
        if read(value, keys[:1]) is MISSING:
            what = f"a list of {len(value)}" if isinstance(value, list) else kind_of(value)
            raise FieldError(f"cannot write position {key} of {what}")
        container = value if in_place and isinstance(value, list) else list(value)
    elif isinstance(value, dict):
        container = value if in_place else value.copy()
    elif value is MISSING or value is None:
        container = {}
    else:
        raise FieldError(f"cannot write the key {key!r} into {kind_of(value)}")
    if len(keys) > 1:
        container[key] = write(read(container, keys[:1]), keys[1:], new, in_place=in_place)
    elif new is MISSING:
        del container[key]
    else:
        container[key] = new
    return container
