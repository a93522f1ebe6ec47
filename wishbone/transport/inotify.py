"""Linux's inotify, waited for through gevent."""

from contextlib import closing, suppress

import gevent
from gevent.event import Event as Signal

from wishbone.actor.clock import Clock

_NAMES = "ACCESS MODIFY ATTRIB CLOSE_WRITE CLOSE_NOWRITE OPEN MOVED_FROM MOVED_TO CREATE DELETE DELETE_SELF MOVE_SELF"
EVENTS = {f"IN_{name}": 1 << bit for bit, name in enumerate(_NAMES.split())}
GROUPS = {
    "IN_CLOSE": EVENTS["IN_CLOSE_WRITE"] | EVENTS["IN_CLOSE_NOWRITE"],
    "IN_MOVE": EVENTS["IN_MOVED_FROM"] | EVENTS["IN_MOVED_TO"],
    "IN_ALL_EVENTS": sum(EVENTS.values()),
}
OVERFLOW, IGNORED = 0x4000, 0x8000

_READABLE = 1


class Notifier:
    def __init__(self) -> None:
        from inotify_simple import INotify

        self._inotify = INotify(nonblocking=True)

    def add(self, path: str, mask: int) -> int:
        return int(self._inotify.add_watch(path, mask))

    def remove(self, watch: int) -> None:
        # The kernel has removed it already if the path is gone.
        with suppress(OSError):
            self._inotify.rm_watch(watch)

    def read(self, clock: Clock, seconds: float | None) -> list[tuple[int, int, str]]:
        """Wait for events, at most so long, and return each one's watch, mask and file name."""
        is_readable = Signal()
        with closing(gevent.get_hub().loop.io(self._inotify.fileno(), _READABLE)) as watcher:
            watcher.start(is_readable.set)
            is_readable.wait() if seconds is None else clock.wait(is_readable, seconds)
        return [(event.wd, event.mask, event.name) for event in self._inotify.read(timeout=0)]

    def close(self) -> None:
        self._inotify.close()
