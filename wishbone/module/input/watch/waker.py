"""Waits until a watched place may have changed."""

import os
import sys

from wishbone.actor.module import Module
from wishbone.transport.inotify import EVENTS, GROUPS, IGNORED, Notifier

_MODIFIED, _CLOSED = EVENTS["IN_MODIFY"], EVENTS["IN_CLOSE_WRITE"]
_LEFT = EVENTS["IN_DELETE"] | EVENTS["IN_MOVED_FROM"]
_MOVED_ITSELF = EVENTS["IN_MOVE_SELF"]
_CHANGES = _MODIFIED | _CLOSED | _LEFT | _MOVED_ITSELF | GROUPS["IN_MOVE"] | EVENTS["IN_CREATE"] | EVENTS["IN_ATTRIB"]


class Waker:
    """Uses inotify where it can, and otherwise the clock."""

    def __init__(self, module: Module, interval: float, *, polls: bool) -> None:
        self._module = module
        self._interval = interval
        self._folders: dict[int, str] = {}
        self._is_complete = False
        # Files that were written to, and not closed since.
        self.open_files: set[str] = set()
        self._notifier = None
        try:
            self._notifier = None if polls or sys.platform != "linux" else Notifier()
        except OSError as error:
            module.log.warning(f"Polling, because inotify is not to be had: {error.strerror}")

    def watch(self, folders: list[str]) -> bool:
        """Watch these folders too. Return whether any is new, since it may have changed unseen."""
        if self._notifier is None:
            return False
        before, self._is_complete = dict(self._folders), True
        for folder in set(folders) - set(before.values()):
            try:
                self._folders[self._notifier.add(folder, _CHANGES)] = folder
            except OSError as error:
                self._module.log.warning(f"Polling, because {folder} cannot be watched: {error.strerror}")
                self._is_complete = False
        return self._folders.keys() != before.keys()

    def wait(self, seconds: float | None) -> None:
        if not self._is_complete:
            seconds = min(self._interval if seconds is None else seconds, self._interval)
        if self._notifier is None:
            self._module.clock.sleep(seconds or 0)
            return
        for watch, mask, name in self._notifier.read(self._module.clock, seconds):
            path = os.path.normpath(os.path.join(self._folders.get(watch, ""), name))
            if mask & _MODIFIED:
                self.open_files.add(path)
            elif mask & (_CLOSED | _LEFT):
                self.open_files.discard(path)
            elif mask & (IGNORED | _MOVED_ITSELF):
                self._notifier.remove(watch)
                self._folders.pop(watch, None)

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()
