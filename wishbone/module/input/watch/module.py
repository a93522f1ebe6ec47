import os
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, Period, Seconds
from wishbone.actor.config import ActorConfig
from wishbone.actor.threads import in_thread
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import Positions
from wishbone.module.input.watch.tree import Entry, Scan, Tree
from wishbone.module.input.watch.waker import Waker

Change = Literal["created", "modified", "moved", "deleted"]

# A file that its writer still has open must be quiet for so many times as long.
_PATIENCE = 30
_SHORTEST_PAUSE = 0.02


class Watch(InputModule):
    """Report files that are created, modified, moved or deleted, each once it is complete.

    The data has `event`, `path`, `size` and `is_directory`, and for a move `previous_path`. A file is
    complete when it has not changed for `settle`; on Linux, one that its writer keeps open must be
    quiet for 30 times as long. Changes made while the router was down are reported when it is back.
    A file or folder below `path` that cannot be examined gets a warning, and counts as unchanged.

    ```yaml
    module: input.watch
    arguments: {path: drop, patterns: "*.csv", existing: true}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[str, Doc("A file or a folder. It need not be there yet.")],
        events: Annotated[list[Change], Doc("Which to report.")] = ["created", "modified", "moved", "deleted"],
        recursive: Annotated[bool, Doc("Look into folders below it too.")] = False,
        patterns: Annotated[str | list[str], Doc("Globs for a name, or for a path below `path`.")] = "*",
        exclude: Annotated[str | list[str], Doc("Globs for files and folders to leave out.")] = [],
        ignore_case: Annotated[bool, Doc("For the globs.")] = False,
        directories: Annotated[bool, Doc("Report folders too.")] = False,
        existing: Annotated[bool, Doc("At the very first start, report the files that are there as created.")] = False,
        settle: Annotated[Seconds, Doc("How long a file must not change.")] = 1,
        poll: Annotated[
            bool, Doc("Look at intervals, as a network mount needs. Outside Linux it always does.")
        ] = False,
        interval: Annotated[Period, Doc("How often to look then.")] = 1,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        wanted, unwanted = ([one] if isinstance(one, str) else one for one in (patterns, exclude))
        root = os.path.normpath(os.path.expanduser(path))
        self._tree = Tree(root, recursive, wanted, unwanted, ignore_case, directories)
        self._events, self._reports_existing, self._settle = events, existing, settle
        self._polling = interval, poll
        self._positions = Positions(self)
        self._known: dict[str, Entry] = {}
        # What differs from the known, and since when it has been as it is now.
        self._changing: dict[str, tuple[Entry | None, float]] = {}
        self._troubles: dict[str, str] = {}

    def start(self) -> None:
        saved = self._positions.load()
        # What was known of another place or pattern says nothing about this one.
        if saved.get("tree") == list(self._tree):
            self._known = {value[0]: Entry(*value[1:]) for key, value in saved.items() if key != "tree"}
        else:
            for key in saved:
                self._positions.step(key, None)()
            self._positions.step("tree", list(self._tree))()
            for path, entry in () if self._reports_existing else self._tree.scan().entries.items():
                self._remember(path, entry)()
            self._positions.save()
        self._waker = Waker(self, self._polling[0], polls=self._polling[1])
        self._waker.watch(self._tree.scan().folders)

    def run(self) -> None:
        self.keep_trying(self._watch, (OSError,))

    def stop(self) -> None:
        self._positions.save()
        self._waker.close()

    def _watch(self) -> None:
        while True:
            started = perf_counter()
            scan = in_thread(self._tree.scan)
            # A large tree that changes all the time is looked at less often.
            pause = max(_SHORTEST_PAUSE, 5 * (perf_counter() - started))
            has_new_folders = self._waker.watch(scan.folders)
            self._report(self._unexamined(scan) | scan.entries)
            self.clock.sleep(pause)
            waits = [self._remaining(path) for path in self._changing]
            self._waker.wait(0 if has_new_folders else min(waits, default=None))

    def _unexamined(self, scan: Scan) -> dict[str, Entry]:
        """Return what was known of the places that could not be examined, and warn of new ones."""
        for path, reason in scan.troubles.items() - self._troubles.items():
            self.log.warning(f"Cannot examine {path}: {reason}")
        self._troubles = scan.troubles
        if not scan.troubles:
            return {}
        below = tuple(os.path.join(path, "") for path in scan.troubles)
        return {path: entry for path, entry in self._known.items() if path in scan.troubles or path.startswith(below)}

    def _remaining(self, path: str) -> float:
        quiet = self._settle * (_PATIENCE if os.path.normpath(path) in self._waker.open_files else 1)
        return max(self._changing[path][1] + quiet - self.clock.monotonic(), 0)

    def _report(self, entries: dict[str, Entry]) -> None:
        now, earlier = self.clock.monotonic(), self._changing
        differing = {
            path: entries.get(path) for path in {**self._known, **entries} if entries.get(path) != self._known.get(path)
        }
        self._changing = {
            path: earlier[path] if path in earlier and earlier[path][0] == entry else (entry, now)
            for path, entry in differing.items()
        }
        for change, path, previous in list(self._changes(differing)):
            entry = entries.get(path) or self._known[path]
            data = {"event": change, "path": path, "size": entry.size, "is_directory": entry.is_folder}
            if previous:
                data["previous_path"] = previous
            self.emit(
                [data] if change in self._events else [], on_settled=self._remember(path, differing[path], previous)
            )
            self._positions.wait_below_cap()

    def _changes(self, differing: dict[str, Entry | None]) -> Iterator[tuple[Change, str, str | None]]:
        """Yield the changes that are complete, oldest first."""
        left = {self._known[path]: path for path in differing if path in self._known}
        moved_away = set()
        for path, entry in sorted(
            differing.items(), key=lambda item: (item[1].modified_ns, item[0]) if item[1] else (2**70, item[0])
        ):
            if entry in left and entry is not None:
                moved_away.add(left[entry])
                yield "moved", path, left.pop(entry)
            elif not self._remaining(path) and entry:
                yield "modified" if path in self._known and path not in moved_away else "created", path, None
            elif not self._remaining(path) and path not in moved_away:
                yield "deleted", path, None

    def _remember(self, path: str, entry: Entry | None, moved_from: str | None = None) -> Callable[[], None]:
        """Take a change as known. It is saved when the result is called."""
        self._changing.pop(path, None)
        if entry:
            self._known[path] = entry
        else:
            del self._known[path]
        settle = self._positions.step(repr(path), entry and [path, *entry])
        # That waits its turn behind the step above.
        if moved_from and self._known.get(moved_from) == entry:
            self._remember(moved_from, None)()
        return settle
