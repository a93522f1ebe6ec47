import errno
import os
import time
from typing import Annotated, Any

from gevent.lock import Semaphore

from wishbone.actor.arguments import Bytes, Doc, PerEvent, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Undeliverable, describe
from wishbone.actor.threads import in_thread
from wishbone.module.output.appender import Appender, cut_torn_record, roll
from wishbone.module.output.base import OutputModule
from wishbone.module.paths import check_inside, fixed_folder

SYNC_INTERVAL = 0.1
_MAX_OPEN_FILES = 64
# With a path made from an event, these say that the event is at fault, not the disk.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ)


class File(OutputModule):
    """Append events to a file, one a line, creating its folders.

    Without a protocol, text and bytes are written as they are, and anything else as JSON. An
    event is delivered once it is synced, about a tenth of a second later. The file is reopened
    after each sync, so it can be rotated by renaming. A record that a full disk or a crash tore is
    cut off, and written again whole.

    A path made from event fields must stay in the folder named before its first `{{`; an event
    that would lead it elsewhere fails.

    ```yaml
    module: output.file
    protocol: json
    arguments: {path: "archive/{{ data.host }}.jsonl", max_size: 100 MB}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[PerEvent[str], Doc("The file.")],
        max_size: Annotated[
            Bytes | None, Doc("Roll a file that would pass this size: it becomes `<name>.1`, and that `<name>.2`.")
        ] = None,
        keep: Annotated[Positive | None, Doc("Delete all but so many rolled files. Without it, all are kept.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if not path:
            raise ArgumentError("the path is empty", "path")
        if keep and not max_size:
            raise ArgumentError("keep needs max_size", "keep")
        self._max_size, self._keep = max_size, keep
        path = os.path.expanduser(path)
        self._path = self.template(path, "path", as_text=True)
        self._fixed_folder = fixed_folder(path)
        self._terminator = self.encoder.terminator
        self._files: dict[str, Appender] = {}
        self._unsynced = self.hold()
        self._syncing = Semaphore()
        self._sync_timer = self.timer(lambda: self.actor.spawn(self.flush))

    def start(self) -> None:
        # The state folder tells whether the last run crashed.
        self.stage.store.try_claim()
        self._started = time.time()

    def consume_batch(self, batch: Batch) -> None:
        path = self._path
        for name, part in ({path.source: batch} if path.is_constant else batch.split(path.render_batch(batch))).items():
            unwritten = [part]
            try:
                while unwritten:
                    unwritten[-1:] = self._write(name, unwritten[-1])
            except (OSError, Undeliverable) as error:
                for rest in unwritten:
                    rest.fail_all(error)
            if self._files and not self._sync_timer.is_running:
                self._sync_timer.start(SYNC_INTERVAL)

    def _write(self, path: str, batch: Batch) -> list[Batch]:
        """Return what is still to be written, the first part last, if the file must roll or be opened again."""
        if not (records := self.encode_stream(batch)):
            return []
        file = self._files.get(path) or self._open(path)
        with file.locked():
            if self._make_ready(path, file):
                is_full = self._max_size and file.is_regular and file.size + len(records) > self._max_size
                if is_full and (half := len(batch) // 2):
                    return [batch[half:].healthy(), batch[:half].healthy()]
                if not is_full or file.is_empty:
                    self._append(file, records, batch)
                    return []
                roll(path, self._keep)
        self.flush()
        return [batch]

    def _make_ready(self, path: str, file: Appender) -> bool:
        """Return whether a locked file is still the one to append to."""
        is_torn = self.stage.instance.is_half_written(file.status.st_ino)
        if file.is_regular:
            self._repair(path, file, is_torn)
            # Another instance may have rolled it. One that is torn and was renamed cannot be cut.
            if (self._max_size or is_torn) and not file.is_at_path:
                return False
        elif file.is_new:
            file.is_new = self.is_first_to_begin(f"{path} in {self.stage.store.fingerprint}")
        file.look()
        return True

    def _append(self, file: Appender, records: bytes, batch: Batch) -> None:
        self.stage.instance.mark_writing(file.status.st_ino, True)
        file.append(records)
        self.stage.instance.mark_writing(file.status.st_ino, False)
        if file.is_regular:
            self._unsynced.add(batch)

    def _open(self, path: str) -> Appender:
        if len(self._files) >= _MAX_OPEN_FILES:
            self.flush()
        try:
            if self._path.fields:
                check_inside(path, self._fixed_folder)
            file = self._files[path] = Appender(path, self._terminator, self.encoder.header())
        except (OSError, ValueError) as error:
            if self._path.fields and getattr(error, "errno", errno.EINVAL) in _BAD_NAME:
                raise Undeliverable(f"cannot use the path {path!r:.300}: {getattr(error, 'strerror', error)}") from None
            raise
        return file

    def _repair(self, path: str, file: Appender, may_be_torn: bool) -> None:
        """A file is ours to cut if an instance died while writing it, or a run crashed that was the last to."""
        store = self.stage.store
        if file.is_new and store.crashed_since:
            may_be_torn |= store.crashed_since <= file.status.st_mtime < self._started
        can_be_cut = may_be_torn and file.is_at_path and self._terminator == self.encoder.terminator
        if can_be_cut and (scrap := in_thread(cut_torn_record, path, self.encoder, store.keep_scrap)):
            self.log.warning(f"Cut a torn record from the end of {path}; its bytes are in {scrap}.")

    def flush(self) -> None:
        with self._syncing:
            files = [file for file in self._files.values() if file.is_regular]
            # A pipe stays open, or its reader would see the end.
            self._files = {path: file for path, file in self._files.items() if not file.is_regular or file.is_in_use}
            unsynced, self._unsynced = self._unsynced, self.hold()
            try:
                if files:
                    in_thread(_sync_and_close, files, list(self._files.values()))
            except OSError as error:
                # The kernel may have thrown the data away, so a second sync would prove nothing.
                self.stage.abort(f"{self.name} could not sync its files: {describe(error)}")
            else:
                unsynced.release()

    def stop(self) -> None:
        for file in self._files.values():
            file.close()


def _sync_and_close(files: list[Appender], kept_open: list[Appender]) -> None:
    for file in files:
        file.sync()
        if file not in kept_open:
            file.close()
