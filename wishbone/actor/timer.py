"""Timers that run in their module's own greenlet."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from wishbone.actor.clock import Cancel, Clock

if TYPE_CHECKING:
    from wishbone.actor.actor import Actor


class Timer:
    """Calls back once after each `start`, between two batches and never during one."""

    def __init__(self, actor: "Actor", clock: Clock, callback: Callable[[], object]) -> None:
        self._actor = actor
        self._clock = clock
        self._callback = callback
        self._cancel: Cancel | None = None

    @property
    def is_running(self) -> bool:
        return self._cancel is not None

    def start(self, seconds: float) -> None:
        """Start the countdown, or start it over."""
        self.cancel()

        def fire() -> None:
            # The timer may have been restarted while this call waited for the actor.
            if self._cancel is cancel:
                self._cancel = None
                self._callback()

        cancel = self._cancel = self._clock.call_later(seconds, lambda: self._actor.call(fire))

    def cancel(self) -> None:
        if self._cancel:
            self._cancel()
            self._cancel = None
