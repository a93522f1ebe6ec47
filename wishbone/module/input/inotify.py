import os
import sys
from fnmatch import fnmatchcase
from functools import reduce
from operator import or_
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, WishboneError, unknown
from wishbone.module.input.base import InputModule
from wishbone.transport.inotify import EVENTS, GROUPS, IGNORED, OVERFLOW, Notifier

_RETRY_SECONDS = 1
_GONE = EVENTS["IN_MOVE_SELF"] | IGNORED


class Inotify(InputModule):
    """Report Linux's inotify events as they are: `{path, inotify_type}`. `input.watch` is simpler, and works anywhere.

    Folders are not watched recursively. A path that is absent, deleted or replaced is watched once
    it is there, and then listed again.

    ```yaml
    module: input.inotify
    arguments:
      paths:
        rules: [IN_CLOSE_WRITE, IN_DELETE]
      glob_pattern: "*.yaml"
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        paths: Annotated[
            dict[str, list[str]], Doc("By file or folder, the `IN_` names to report; an empty list is all.")
        ] = {"/tmp": ["IN_CREATE", "IN_CLOSE_WRITE"]},
        glob_pattern: Annotated[str, Doc("What the absolute path must match.")] = "*",
        initial_listing: Annotated[bool, Doc("Report the files that are there already, as `WISHBONE_INIT`.")] = True,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        known = EVENTS | GROUPS
        for path, names in paths.items():
            for name in set(names) - known.keys():
                raise ArgumentError(unknown("inotify event", name, known), "paths", path)
        self._masks = {
            os.path.abspath(os.path.expanduser(path)): reduce(or_, map(known.__getitem__, names or ["IN_ALL_EVENTS"]))
            for path, names in paths.items()
        }
        self._pattern = glob_pattern
        self._lists = initial_listing
        self._watched: dict[int, str] = {}
        self._listed: list[tuple[str, str]] = []

    def start(self) -> None:
        if sys.platform != "linux":
            raise WishboneError("inotify exists only on Linux; use input.watch")
        self._notifier = Notifier()
        self._watch_absent()

    def run(self) -> None:
        while True:
            found, self._listed = self._listed, []
            if matching := [
                {"path": path, "inotify_type": kind} for path, kind in found if fnmatchcase(path, self._pattern)
            ]:
                self.emit(matching)
            is_waiting = len(self._watched) < len(self._masks)
            for watch, mask, name in self._notifier.read(self.clock, _RETRY_SECONDS if is_waiting else None):
                self._note(watch, mask, name)
            self._watch_absent()

    def stop(self) -> None:
        self._notifier.close()

    def _note(self, watch: int, mask: int, name: str) -> None:
        if mask & OVERFLOW:
            self.log.error("The kernel dropped inotify events, so the paths are listed again.")
            self._watched.clear()
        elif path := self._watched.get(watch):
            wanted = mask & self._masks[path]
            self._listed += [
                (os.path.join(path, name) if name else path, kind) for kind, bit in EVENTS.items() if wanted & bit
            ]
            if mask & _GONE:
                self._notifier.remove(watch)
                del self._watched[watch]

    def _watch_absent(self) -> None:
        for path in self._masks.keys() - self._watched.values():
            try:
                # The watch comes first, so that no file can slip in between.
                self._watched[self._notifier.add(path, self._masks[path] | EVENTS["IN_MOVE_SELF"])] = path
                files = (
                    sorted(entry.path for entry in os.scandir(path) if entry.is_file())
                    if self._lists and os.path.isdir(path)
                    else [path]
                )
            except OSError as error:
                self.log.warning(f"Cannot watch {path} yet: {error.strerror}")
            else:
                self._listed += [(file, "WISHBONE_INIT") for file in files if self._lists]
