"""A rule runs on a copy of the keys that it wants, and its changes are written unless those have changed."""

from collections.abc import Callable, Iterable
from typing import Any

from wishbone.actor.errors import Retry
from wishbone.actor.keyed import EVICTED, Key, Keyed
from wishbone.actor.memory import Memory, Sends, Wanted
from wishbone.actor.module import Module
from wishbone.actor.values import MISSING
from wishbone.state.codec import pack, unpack
from wishbone.transport.shared_memory.leases import Leases
from wishbone.transport.shared_memory.steps import Steps

_OLDEST_AT_ONCE = 500
_HAS_CHANGED = -1


class SharedMemory(Memory):
    """See `wishbone.actor.memory.Memory`."""

    is_shared = True

    def __init__(self, steps: Steps, module: Module) -> None:
        super().__init__(module)
        self._steps = steps
        self._prefix = f"wishbone:{module.stage.pipeline}:{module.name}"
        self._leases = Leases(module, steps, f"{self._prefix}:passed")
        module.reads_again = True

    def keyed(self, name: str, max_keys: int) -> Keyed[Any]:
        return Keyed(self.module, name, max_keys)

    def start(self) -> None:
        self.module.log.info(f"State is shared at {self._steps.server.address}, under {self._prefix}:*")
        self._leases.start()

    def stop(self) -> None:
        self._leases.stop()
        self._steps.server.client.close()

    def decide(self, wanted: Wanted, rule: Callable[[], Sends]) -> None:
        copies = [_Copy(state, f"{self._prefix}:{state.name}", keys) for state, keys in wanted.items()]
        outcome, passed = _HAS_CHANGED, None
        while outcome == _HAS_CHANGED:
            for copy, found in zip(copies, self._steps("read", [one.request for one in copies]), strict=True):
                copy.fill(*found)
            sends, changes = rule(), [copy.changes() for copy in copies]
            if any(one["changed"] or one["removed"] for one in changes):
                passed = self._leases.offer(sends)
                try:
                    outcome = self._steps("write", changes, passed or False)
                except Retry:
                    self._leases.doubt()
                    raise
            else:
                outcome, passed = 0, None
        self._leases.catch_up()
        if outcome:
            self.module.log.warning(EVICTED)
        if passed:
            self._leases.keep(passed["id"])
        super().decide(wanted, lambda: sends)


class _Copy:
    def __init__(self, state: Keyed[Any], name: str, keys: Iterable[Key] | None) -> None:
        self._state, self._name = state, name
        self._is_of_oldest = keys is None
        self.request: dict[str, Any] = {"name": name, "oldest": _OLDEST_AT_ONCE}
        if keys is not None:
            self.request["keys"] = [pack(key) for key in dict.fromkeys(keys) if key is not MISSING]  # type: ignore[comparison-overlap]

    def fill(self, keys: list[bytes], entries: list[bytes]) -> None:
        self._read = dict(zip(keys, entries, strict=True))
        self._before = {unpack(key): tuple(unpack(entry)) for key, entry in self._read.items() if entry}
        self._state.replace(self._before)

    def changes(self) -> dict[str, Any]:
        state, before, read = self._state, self._before, self._read
        changed = {pack(key): entry for key, entry in state.entries.items() if entry is not before.get(key)}
        removed = [pack(key) for key in before.keys() - state.entries.keys()]
        if self._is_of_oldest:
            # The others were not due, and replicas that keep hearing them would never let this write through.
            read = {key: read[key] for key in (*changed, *removed) if key in read}
        return {
            "name": self._name,
            "keys": list(read),
            "entries": list(read.values()),
            "changed": [(key, pack(list(entry)), repr(entry[0])) for key, entry in changed.items()],
            "removed": removed,
            # A rule that wants the oldest keys wants to see each one go.
            "expired_until": "-inf" if self._is_of_oldest else repr(state.expired_until),
            "max_keys": state.max_keys,
        }
