"""`--watch`: notices that files were saved."""

import os
import time
from collections.abc import Callable, Iterable

import gevent

from wishbone.actor.clock import FILE_TIME_LAG

_LOOK_EVERY = 0.25
_LAG_NS = round(FILE_TIME_LAG * 1e9)

_Stamp = tuple[int, ...] | None


class Watcher:
    """Looks by path, so it follows a save by rename, or a link that was turned elsewhere."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._known = {path: _stamp(path) for path in paths}
        self._read_at = time.time_ns()

    def run(self, more_paths: Callable[[], Iterable[str]], on_change: Callable[[], None]) -> None:
        last = self._known
        while True:
            now = {path: _stamp(path) for path in {*self._known, *more_paths()}}
            # A file that the last load first named may have been saved again since.
            older = {path: one if one and one[-1] < self._read_at - _LAG_NS else None for path, one in now.items()}
            self._known = older | self._known
            # Only once they are steady, since half a file may be a valid one.
            if now == last != self._known:
                self._known, self._read_at = now, time.time_ns()
                on_change()
            last = now
            gevent.sleep(_LOOK_EVERY)


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
