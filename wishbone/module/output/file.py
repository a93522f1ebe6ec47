import errno
import os
import re
from typing import Annotated, Any

from gevent.lock import Semaphore

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Undeliverable, describe
from wishbone.actor.threads import in_thread
from wishbone.module.output.appender import Appender
from wishbone.module.output.base import OutputModule

SYNC_INTERVAL = 0.1
_MAX_OPEN_FILES = 64
# With a path made from an event, these say that the event is at fault, not the disk.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ)


class File(OutputModule):
    """Append events to a file, one a line, creating its folders.

    Without a protocol, text and bytes are written as they are, and anything else as JSON. An
    event is delivered once it is synced, about a tenth of a second later. The file is reopened
    after each sync, so it can be rotated by renaming.

    A path made from event fields must stay in the folder named before its first `{{`; an event
    that would lead it elsewhere fails.
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[PerEvent[str], Doc("The file.")],
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if not path:
            raise ArgumentError("the path is empty", "path")
        path = os.path.expanduser(path)
        self._path = self.template(path, "path", as_text=True)
        self._fixed_folder = os.path.dirname(re.split(r"\{[{%]", path)[0])
        self._files: dict[str, Appender] = {}
        self._unsynced = self.hold()
        self._syncing = Semaphore()
        self._sync_timer = self.timer(lambda: self.actor.spawn(self.flush))

    def consume_batch(self, batch: Batch) -> None:
        path = self._path
        for name, part in ({path.source: batch} if path.is_constant else batch.split(path.render_batch(batch))).items():
            try:
                self._write(name, part)
            except (OSError, Undeliverable) as error:
                part.fail_all(error)

    def _write(self, path: str, batch: Batch) -> None:
        if records := self.encode_stream(batch):
            file = self._files.get(path) or self._open(path)
            file.append(records)
            if file.is_regular:
                self._unsynced.add(batch)
                if not self._sync_timer.is_running:
                    self._sync_timer.start(SYNC_INTERVAL)

    def _open(self, path: str) -> Appender:
        if len(self._files) >= _MAX_OPEN_FILES:
            self.flush()
        try:
            if self._path.fields:
                self._check_inside(path)
            file = self._files[path] = Appender(path, self.encoder.terminator)
        except (OSError, ValueError) as error:
            if self._path.fields and getattr(error, "errno", errno.EINVAL) in _BAD_NAME:
                raise Undeliverable(f"cannot use the path {path!r:.300}: {getattr(error, 'strerror', error)}") from None
            raise
        return file

    def _check_inside(self, path: str) -> None:
        folder = os.path.realpath(self._fixed_folder)
        climbs = ".." in path[len(self._fixed_folder) :].split(os.sep)
        if climbs or os.path.commonpath([folder, os.path.realpath(path)]) != folder:
            raise Undeliverable(f"the path {path!r:.300} leads out of {self._fixed_folder or 'the working directory'}")
        if path.endswith(os.sep) or os.path.realpath(path) == folder:
            raise Undeliverable(f"the path {path!r:.300} names no file")

    def flush(self) -> None:
        with self._syncing:
            files = [file for file in self._files.values() if file.is_regular]
            # A pipe stays open, or its reader would see the end.
            self._files = {path: file for path, file in self._files.items() if not file.is_regular}
            unsynced, self._unsynced = self._unsynced, self.hold()
            try:
                if files:
                    in_thread(_sync_and_close, files)
            except OSError as error:
                # The kernel may have thrown the data away, so a second sync would prove nothing.
                self.stage.abort(f"{self.name} could not sync its files: {describe(error)}")
            else:
                unsynced.release()

    def stop(self) -> None:
        for file in self._files.values():
            file.close()


def _sync_and_close(files: list[Appender]) -> None:
    for file in files:
        file.sync()
        file.close()
