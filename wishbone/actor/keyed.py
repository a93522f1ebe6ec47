"""State that a module keeps per key, across restarts."""

import math
from collections import OrderedDict
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wishbone.actor.event import ORIGIN

if TYPE_CHECKING:
    from wishbone.actor.module import Module

Key = str | int | bytes
V = TypeVar("V")

MAX_KEYS = 100_000
EVICTED = "Evicted the stalest key; raise max_keys to keep more."


class Keyed(Generic[V]):
    """Values by key, each with a time, in the order in which they were last set.

    Past `max_keys` the stalest key is evicted. Values are plain data, never changed in place.
    """

    def __init__(self, module: "Module", name: str, max_keys: int) -> None:
        self._module = module
        self.name = name
        self.expired_until = -math.inf
        self._saved_as, self._freed_as = f"keyed:{name}", f"freed:{name}"
        self.max_keys = max_keys
        self.entries: OrderedDict[Key, tuple[float, V]] = OrderedDict()
        self._has_changed = False
        self._snapshot: dict[Key, tuple[float, V]] | None = None
        self._keys_on_disk: set[Key] = set()
        self._freed: list[Key] = []

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, key: Key) -> bool:
        return key in self.entries

    def get(self, key: Key) -> V | None:
        entry = self.entries.get(key)
        return None if entry is None else entry[1]

    def set(self, key: Key, value: V, time: float) -> None:
        entries = self.entries
        if key in entries:
            del entries[key]
        entries[key] = time, value
        self._has_changed = True
        if len(entries) > self.max_keys:
            self._evict()

    def set_each(self, values: dict[Key, V], time: float) -> None:
        entries = self.entries
        for key in values.keys() & entries.keys():
            del entries[key]
        entries.update(zip(values, zip(repeat(time), values.values()), strict=True))
        self._has_changed = True
        while len(entries) > self.max_keys:
            self._evict()

    def add(self, key: Key, value: V, time: float) -> bool:
        """Set a key unless it is there, and return whether it was new."""
        if key in self.entries:
            return False
        self.set(key, value, time)
        return True

    def change(self, key: Key, value: V) -> None:
        """Give a key a new value, and keep its time."""
        self.entries[key] = self.entries[key][0], value
        self._has_changed = True

    def items(self) -> list[tuple[Key, V]]:
        return [(key, value) for key, (_, value) in self.entries.items()]

    def remove(self, key: Key) -> None:
        self._has_changed |= self.entries.pop(key, None) is not None

    def free(self, key: Key) -> None:
        """Remove a key for good: the event in hand settles only once the disk has forgotten it too."""
        self.remove(key)
        if self._snapshot:
            self._snapshot.pop(key, None)
        if key in self._keys_on_disk:
            self._keys_on_disk.remove(key)
            self._freed.append(key)
            self._module.stage.store.save(self._module.name, self._freed_as, self._freed, ORIGIN.get().receipt)

    def oldest_time(self) -> float | None:
        return next(iter(self.entries.values()))[0] if self.entries else None

    def pop_until(self, time: float) -> list[tuple[Key, V]]:
        """Remove and return the entries set at or before a time."""
        popped, self.expired_until = [], time
        while (oldest := self.oldest_time()) is not None and oldest <= time:
            key, (_, value) = self.entries.popitem(last=False)
            popped.append((key, value))
            self._has_changed = True
        return popped

    def set_all_times(self, time: float) -> None:
        self.entries = OrderedDict((key, (time, value)) for key, (_, value) in self.entries.items())

    def replace(self, entries: dict[Key, tuple[float, V]]) -> None:
        self.entries = OrderedDict(sorted(entries.items(), key=lambda item: item[1][0]))

    def _evict(self) -> None:
        self.entries.popitem(last=False)
        self._module.log.warning(EVICTED)

    # For Snapshots

    def restore(self, saved: dict[str, Any]) -> None:
        self._freed = saved.get(self._freed_as, [])
        keys, times, values = saved.get(self._saved_as, ([], [], []))
        freed = set(self._freed)
        entries = [
            (key, (time, value)) for key, time, value in zip(keys, times, values, strict=True) if key not in freed
        ]
        self.entries = OrderedDict(entries[-self.max_keys :])
        self._keys_on_disk = set(keys) - freed

    def take_snapshot(self) -> None:
        if self._has_changed:
            # No key is ever moved, so the plain dict has the same order, and gives it several times as fast.
            self._snapshot, self._has_changed = dict(dict.items(self.entries)), False

    def save_snapshot(self) -> None:
        snapshot, self._snapshot = self._snapshot, None
        if snapshot is not None:
            self._keys_on_disk, self._freed = set(snapshot), []
            columns = [
                list(snapshot),
                [time for time, _ in snapshot.values()],
                [value for _, value in snapshot.values()],
            ]
            self._module.stage.store.save(self._module.name, self._saved_as, columns)
            self._module.stage.store.save(self._module.name, self._freed_as, None)
