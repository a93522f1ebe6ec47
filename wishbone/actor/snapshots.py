"""Saves a module's keyed state, but never ahead of the events that made it.

A copy is taken now and then, and saved once every event that the module had seen by then
has settled. So after a crash no mark is left by an event that will come again unhandled.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from wishbone.actor.clock import Cancel
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.receipt import Receipt

if TYPE_CHECKING:
    from wishbone.actor.module import Module

_INTERVAL = 1


class Snapshots:
    def __init__(self, module: "Module") -> None:
        self._module = module
        self.states: list[Keyed[Any]] = []
        self._unsettled: set[Receipt] = set()
        self._awaited: set[Receipt] = set()
        self._cancel: Cancel | None = None

    def restore(self) -> None:
        if self.states:
            self._module.stage.store.claim()
            saved = self._module.stage.store.load(self._module.name)
            for state in self.states:
                state.restore(saved)
            if count := sum(map(len, self.states)):
                self._module.log.notice(f"Resuming with {count:,} remembered key(s); --from-start forgets them.")

    def watch(self, receipt: Receipt) -> None:
        """The module is about to handle events with this receipt."""
        if not self.states:
            return
        if receipt not in self._unsettled:
            self._unsettled.add(receipt)
            receipt.when_settled(partial(self._settled, receipt))
        self._schedule()

    def close(self) -> None:
        if self._cancel:
            self._cancel()
        if not self._unsettled:
            self._take()

    def _schedule(self) -> None:
        if not self._cancel and not self._awaited:
            # Each copy is of all keys, so more of them are copied less often.
            seconds = _INTERVAL * max(max(map(len, self.states)) / MAX_KEYS, 1)
            self._cancel = self._module.clock.call_later(seconds, self._take)

    def _take(self) -> None:
        self._cancel = None
        for state in self.states:
            state.take_snapshot()
        self._awaited = set(self._unsettled)
        if not self._awaited:
            self._save()

    def _settled(self, receipt: Receipt) -> None:
        self._unsettled.discard(receipt)
        if receipt in self._awaited:
            self._awaited.remove(receipt)
            if not self._awaited:
                self._save()
                self._schedule()

    def _save(self) -> None:
        for state in self.states:
            state.save_snapshot()
