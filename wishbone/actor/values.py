"""Helpers for the values that events carry."""

from collections.abc import Sequence
from copy import deepcopy
from enum import Enum
from hashlib import blake2b
from math import isfinite
from typing import Any, Final, Literal

import msgspec


class Missing(Enum):
    """Stands for an absent field, since null is a value."""

    MISSING = "missing"

    def __bool__(self) -> Literal[False]:
        return False


MISSING: Final = Missing.MISSING
ATOMS: Final = frozenset({str, int, float, bool, type(None), bytes, Missing})

LONGEST_KEY = 128


class Finite(list[Any]):
    """Values known to hold no NaN or infinity, which spares a JSON encoder the search for them."""

    __slots__ = ()


def is_finite_atom(value: object) -> bool:
    return type(value) in ATOMS and (type(value) is not float or isfinite(value))


def missing_in(values: Sequence[Any]) -> list[int]:
    """Return the positions of MISSING."""
    return [at for at, value in enumerate(values) if value is MISSING] if Missing in set(map(type, values)) else []


def copy_value(value: Any) -> Any:
    """Copy deeply; several times faster than `deepcopy` on what JSON can hold."""
    kind = type(value)
    if kind is dict:
        copy = value.copy()
        for key in value:
            if type(value[key]) not in ATOMS:
                copy[key] = copy_value(value[key])
        return copy
    if kind is list:
        # On short lists, a comprehension's own call would be half the cost.
        copy = []
        for item in value:
            copy.append(item if type(item) in ATOMS else copy_value(item))
        return copy
    return value if kind in ATOMS else deepcopy(value)


def as_key(value: Any) -> str | int | bytes:
    """Give a small hashable stand-in, equal for equal values."""
    kind = type(value)
    if kind is int or (kind is str and len(value) <= LONGEST_KEY):
        return value  # type: ignore[no-any-return]
    if kind is float and value.is_integer():
        return int(value)
    return blake2b(msgspec.json.encode(value, order="sorted", enc_hook=repr), digest_size=16).digest()


def kind_of(value: object) -> str:
    """Name a value's type as the author of a bootstrap file would."""
    names = {dict: "a mapping", list: "a list", str: "text", int: "a number", float: "a number"}
    names |= {bool: "a boolean", type(None): "null", bytes: "bytes", Missing: "absent"}
    return names.get(type(value), f"a {type(value).__name__}")
