import os
import shutil
import stat
from contextlib import closing
from functools import partial
from itertools import count
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Undeliverable, describe
from wishbone.actor.event import Event
from wishbone.actor.hold import Hold
from wishbone.actor.ports import Input, Output
from wishbone.actor.receipt import Receipt
from wishbone.actor.threads import in_thread
from wishbone.module.decoding import DecodingModule
from wishbone.module.input.file.content import READ_ERRORS, Content, Stamp, stamp_of
from wishbone.module.paths import check_inside
from wishbone.protocol.base import CHUNK_BYTES, Decoded, Reject


class Read(DecodingModule):
    """Read the file that an event names, a line or row at a time, and then move it away.

    The file is moved once all that came of it is safe: to `failed` if any of that failed, and
    else to `done`. After a crash it is read again from its start. Each event has the file's path
    in `tmp.<module>.path`. An event of `input.watch` about a deleted file is dropped.

    ```yaml
    module: process.read
    protocol: csv
    arguments: {folder: drop, done: drop/done, failed: drop/failed}
    ```
    """

    reaches_outside = True

    inbox = Input("Events that name a file.")
    outbox = Output("The file's events.")
    finished = Output("Each event from `inbox` when its file is done, with `path` and `has_failed` in `tmp.<module>`.")

    default_protocol = "plain"

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[PerEvent[str], Doc("The file.")] = "{{ data.path }}",
        folder: Annotated[str, Doc("It must lie below this folder, or the event fails.")] = ".",
        done: Annotated[str | None, Doc("The folder to move it to. Without one, it stays.")] = None,
        failed: Annotated[str | None, Doc("The same, if something failed.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._path = self.template(path, "path", as_text=True)
        self._folder = os.path.expanduser(folder)
        self._targets = {False: done and os.path.expanduser(done), True: failed and os.path.expanduser(failed)}
        self._under_way: dict[str, Stamp] = {}

    def consume(self, event: Event) -> None:
        path = self._path.render(event)
        if self._path.fields:
            check_inside(path, self._folder)
        if reason := self._reason_to_skip(event, path):
            self.drop(event, reason)
            return
        with closing(Content(path)) as content:
            if not stat.S_ISREG((status := content.status()).st_mode):
                raise Undeliverable(f"{path} is not a regular file")
            receipt = Receipt(self)
            self._stream(path, content, receipt, event.ttl)
        self._under_way[path] = stamp_of(status)
        receipt.when_settled(
            partial(self.actor.call, partial(self._finish, event, path, stamp_of(status), receipt, self.hold(event)))
        )
        self.actor.turn.finish(0, receipt)

    def _reason_to_skip(self, event: Event, path: str) -> str | None:
        if event.get("data.event", None) == "deleted":
            return "deleted"
        folders = [os.path.realpath(folder) for folder in self._targets.values() if folder]
        if os.path.dirname(os.path.realpath(path)) in folders:
            return "already moved"
        if not os.path.exists(path):
            # As after a crash between the move and the settling of its event.
            was_moved = any(os.path.exists(os.path.join(folder, os.path.basename(path))) for folder in folders)
            return "already moved" if was_moved else None
        return "already read" if self._under_way.get(path) == stamp_of(os.stat(path)) else None

    def _stream(self, path: str, content: Content, receipt: Receipt, ttl: int) -> None:
        def send(decoded: Decoded) -> None:
            batch = Batch.of(decoded.payloads, receipt, {"tmp": {self.name: {"path": path}}}).with_envelope(ttl=ttl)
            self.pass_on(self.outbox, batch, decoded.rejects, path)

        stream, position = self.decoder.stream(), 0
        try:
            while chunk := content.read_some(position, CHUNK_BYTES):
                position += len(chunk)
                send(stream.feed(chunk))
                self.actor.wait_for_room()
                self.actor.give_way()
            send(stream.finish())
        except READ_ERRORS as error:
            send(Decoded([], [Reject(0, b"", f"cannot read on: {describe(error)}", is_whole=False)]))

    def _finish(self, event: Event, path: str, stamp: Stamp, receipt: Receipt, hold: Hold) -> None:
        if self._under_way.get(path) == stamp:
            del self._under_way[path]
        try:
            # One that was written anew meanwhile has yet to be read.
            if (target := self._targets[receipt.has_failed]) and stamp_of(os.stat(path)) == stamp:
                path = in_thread(_move, path, target)
        except OSError as error:
            self.log.error(f"Cannot move {path}: {describe(error)}")
        with hold:
            if self.finished.is_routed:
                event.tmp[self.name] = {"path": path, "has_failed": receipt.has_failed}
                self.finished.send(event)


def _move(path: str, folder: str) -> str:
    os.makedirs(folder, exist_ok=True)
    stem, extension = os.path.splitext(os.path.join(folder, os.path.basename(path)))
    names = (f"{stem}.{number}{extension}" if number else stem + extension for number in count())
    return str(shutil.move(path, next(name for name in names if not os.path.lexists(name))))
