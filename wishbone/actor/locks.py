"""Locks between processes, which the kernel frees when their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import perf_counter

from wishbone.actor.threads import in_thread

# A lock is held for one write, which is over sooner than a thread could report it.
_SPIN_SECONDS = 0.001


@contextmanager
def locked(descriptor: int) -> Iterator[None]:
    # Some file systems have no locks.
    with suppress(OSError):
        _lock(descriptor)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)


def _lock(descriptor: int) -> None:
    deadline = perf_counter() + _SPIN_SECONDS
    while perf_counter() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.sched_yield()
    return in_thread(fcntl.flock, descriptor, fcntl.LOCK_EX)
