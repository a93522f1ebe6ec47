"""Simulated time."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import TypeVar

import gevent

from wishbone.actor.clock import Cancel, Clock

T = TypeVar("T")


def settle() -> None:
    """Let every module run until none has work that it can do."""
    gevent.idle()


class ManualClock(Clock):
    """Stands still until it is advanced."""

    def __init__(self, epoch: float = 1_800_000_000) -> None:
        self._epoch = epoch
        self._elapsed = 0.0
        self._due: list[tuple[float, int]] = []
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._numbers = count()
        self.sleepers = 0

    def time(self) -> float:
        return self._epoch + self._elapsed

    def monotonic(self) -> float:
        return self._elapsed

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Cancel:
        number = next(self._numbers)
        self._callbacks[number] = callback
        heapq.heappush(self._due, (self._elapsed + max(seconds, 0), number))
        return lambda: self._callbacks.pop(number, None)

    def sleep(self, seconds: float) -> None:
        self.sleepers += 1
        try:
            super().sleep(seconds)
        finally:
            self.sleepers -= 1

    def run_out(self, function: Callable[[], T], stride: float) -> T:
        """Call a function that may wait for this clock, as a drain does for what cannot be delivered."""
        call = gevent.spawn(function)
        while not call.ready():
            call.join(0.5)
            self.advance(0 if call.ready() else stride)
        return call.get()

    def advance(self, seconds: float, settle: Callable[[], object] = settle) -> None:
        """Fire the timers that come due, in order, letting the modules react to each."""
        end = self._elapsed + seconds
        settle()
        while self._due and self._due[0][0] <= end:
            self._elapsed, number = heapq.heappop(self._due)
            if callback := self._callbacks.pop(number, None):
                callback()
                settle()
        self._elapsed = end
