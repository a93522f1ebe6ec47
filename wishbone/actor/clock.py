"""The one source of time, so that a test can replace it."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import gevent
from gevent.event import Event as Signal

Cancel = Callable[[], object]


def wait_for_any(*signals_or_greenlets: Any) -> None:
    gevent.wait(signals_or_greenlets, count=1)


# File times lag the clock by up to so many seconds.
FILE_TIME_LAG = 0.01


class Clock:
    def time(self) -> float:
        """Return epoch seconds."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Cancel:
        """Call back from the event loop, where nothing may block. Return a way to cancel."""
        timer = gevent.get_hub().loop.timer(max(seconds, 0))

        def fire() -> None:
            timer.close()
            callback()

        timer.start(fire, update=True)
        return timer.close

    def wait(self, signal: Signal, seconds: float) -> bool:
        """Wait for a signal, but no longer than `seconds`. Return whether it came."""
        elapsed = Signal()
        cancel = self.call_later(seconds, elapsed.set)
        try:
            wait_for_any(signal, elapsed)
        finally:
            cancel()
        return signal.is_set()

    def sleep(self, seconds: float) -> None:
        self.wait(Signal(), seconds)


_REAL = Clock()
# Set in each module's greenlets, for code that has no module at hand.
CURRENT_CLOCK: ContextVar[Clock] = ContextVar("clock", default=_REAL)
