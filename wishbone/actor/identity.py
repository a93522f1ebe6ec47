"""Event identities: cheap to make, and turned into UUIDs only when read.

An identity is a number, a UUID that came from outside, or for a clone the pair of its
parent's identity and one of those. A UUID is a hash of the identity, so every branch
that asks gets the same answer without having shared anything.
"""

import os
import time
from bisect import bisect
from collections.abc import Sequence
from hashlib import blake2b
from itertools import accumulate
from typing import Protocol, TypeAlias

Identity: TypeAlias = "int | str | tuple[Identity, int | str]"


class Identities(Protocol):
    def __getitem__(self, row: int, /) -> Identity: ...


class _Numbers:
    """Numbers that rise over time and that no other process draws."""

    def __init__(self) -> None:
        self.restart()
        os.register_at_fork(after_in_child=self.restart)

    def restart(self) -> None:
        self._next = time.time_ns() << 64 | int.from_bytes(os.urandom(8))

    def draw(self, count: int) -> range:
        self._next += count
        return range(self._next - count, self._next)

    def one(self) -> int:
        self._next += 1
        return self._next - 1


numbers = _Numbers()


class Clones:
    """The identities of a cloned batch, at no cost per event."""

    __slots__ = ("_branch", "_parents")

    def __init__(self, parents: Identities) -> None:
        self._parents = parents
        self._branch = numbers.one()

    def __getitem__(self, row: int) -> Identity:
        return self._parents[row], self._branch


class Children:
    """The identities of the events made of a batch's lists, at no cost per event."""

    __slots__ = ("_ends", "_numbers", "_parents", "_rows")

    def __init__(self, parents: Identities, rows: Sequence[int], lengths: list[int]) -> None:
        self._parents, self._rows = parents, rows
        self._ends = list(accumulate(lengths))
        self._numbers = numbers.draw(sum(lengths))

    def __getitem__(self, row: int) -> Identity:
        return self._parents[self._rows[bisect(self._ends, row)]], self._numbers[row]


class UuidSoFar:
    """Stands in a note under `tmp` for the UUID that each event had when the note was made."""

    __slots__ = ("moment",)

    def __init__(self, moment: int | None = None) -> None:
        self.moment = numbers.one() if moment is None else moment

    def resolve(self, identity: Identity) -> str:
        while isinstance(identity, tuple) and isinstance(identity[1], int) and identity[1] > self.moment:
            identity = identity[0]
        return uuid_of(identity)


def uuid_of(identity: Identity) -> str:
    last = identity[1] if isinstance(identity, tuple) else identity
    if isinstance(last, str):
        return last
    digits = blake2b(repr(identity).encode(), digest_size=16).hexdigest()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def ancestors_of(identity: Identity) -> list[str]:
    """Return the UUIDs that an event was cloned from, oldest first."""
    uuids = []
    while isinstance(identity, tuple):
        identity = identity[0]
        uuids.append(uuid_of(identity))
    return uuids[::-1]


def identity_from(uuids: list[str]) -> Identity:
    """Rebuild an identity from its ancestors' UUIDs followed by its own."""
    identity: Identity = uuids[0]
    for uuid in uuids[1:]:
        identity = identity, uuid
    return identity
