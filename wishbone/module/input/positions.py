"""How far an input that can rewind has safely come."""

from collections import deque
from collections.abc import Callable
from typing import Any

from gevent.event import Event as Signal
from msgspec import Struct

from wishbone.actor.clock import Cancel
from wishbone.actor.module import Module

MAX_UNSETTLED = 500_000

_SAVE_INTERVAL = 0.2
FLUSH_INTERVAL = 0.05
# A batch weighs as much as so many events, so that a trickle of tiny ones is capped too.
_LIGHTEST_BATCH = 10


class _Step(Struct):
    key: str
    value: Any
    weight: int
    is_settled: bool = False


class Positions:
    """Saves a position once its batch, and every batch before it, has settled."""

    def __init__(self, module: Module, max_unsettled: int = MAX_UNSETTLED) -> None:
        self._module = module
        module.reads_again = True
        self._max_unsettled = max_unsettled
        self._steps: deque[_Step] = deque()
        self._weight = 0
        self._unsaved: dict[str, Any] = {}
        self._moved = Signal()
        self._cancel: Cancel | None = None

    def load(self) -> dict[str, Any]:
        self._module.stage.store.claim()
        return self._module.stage.store.load(self._module.name)

    def step(self, key: str, value: Any, events: int = 0) -> Callable[[], None]:
        """Note the position after a batch, or None to forget it. Call the result when the batch settles."""
        step = _Step(key, value, max(events, _LIGHTEST_BATCH))
        self._steps.append(step)
        self._weight += step.weight
        return lambda: self._settle(step)

    def wait_below_cap(self) -> None:
        while self._weight >= self._max_unsettled:
            self._moved.clear()
            self._module.stage.flush_downstream(self._module.name)
            self._module.clock.wait(self._moved, FLUSH_INTERVAL)

    def save(self) -> None:
        if self._cancel:
            self._cancel()
        unsaved, self._unsaved, self._cancel = self._unsaved, {}, None
        for key, value in unsaved.items():
            self._module.stage.store.save(self._module.name, key, value)

    def _settle(self, step: _Step) -> None:
        step.is_settled = True
        while self._steps and self._steps[0].is_settled:
            done = self._steps.popleft()
            self._weight -= done.weight
            self._unsaved[done.key] = done.value
            self._moved.set()
        if self._unsaved and not self._cancel:
            self._cancel = self._module.clock.call_later(_SAVE_INTERVAL, self.save)
