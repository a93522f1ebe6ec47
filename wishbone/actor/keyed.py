"""State that a module keeps per key."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from wishbone.actor.module import Module

Key = str | int | bytes
V = TypeVar("V")

MAX_KEYS = 100_000


class Keyed(Generic[V]):
    """Values by key, each with a time, in the order in which they were last set.

    Past `max_keys` the stalest key is evicted. Values must not be changed in place.
    """

    def __init__(self, module: "Module", name: str, max_keys: int) -> None:
        self._module = module
        self.name = name
        self._max_keys = max_keys
        self._entries: OrderedDict[Key, tuple[float, V]] = OrderedDict()
        self.evicted_total = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def get(self, key: Key) -> V | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[1]

    def set(self, key: Key, value: V, time: float) -> None:
        entries = self._entries
        entries[key] = time, value
        entries.move_to_end(key)
        if len(entries) > self._max_keys:
            entries.popitem(last=False)
            self.evicted_total += 1
            self._module.log.warning("Evicted the stalest key; raise max_keys to keep more.")

    def pop(self, key: Key) -> V | None:
        entry = self._entries.pop(key, None)
        return None if entry is None else entry[1]

    def oldest_time(self) -> float | None:
        return next(iter(self._entries.values()))[0] if self._entries else None

    def pop_until(self, time: float) -> list[tuple[Key, V]]:
        """Remove and return the entries set at or before a time."""
        return list(self._pop_until(time))

    def _pop_until(self, time: float) -> Iterator[tuple[Key, V]]:
        while (oldest := self.oldest_time()) is not None and oldest <= time:
            key, (_, value) = self._entries.popitem(last=False)
            yield key, value
