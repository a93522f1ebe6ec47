"""Reading files to their end, and resuming a read that was cut short."""

import math
import os
import stat
from contextlib import closing
from typing import Any

from wishbone.actor.errors import describe
from wishbone.module.input.base import InputModule
from wishbone.module.input.file.content import READ_ERRORS, Content, stamp_of
from wishbone.module.input.pipe import read_pipe
from wishbone.module.input.positions import Positions
from wishbone.protocol.base import CHUNK_BYTES, Decoded, Reject


class Once:
    def __init__(self, module: InputModule, positions: Positions, files: dict[str, os.stat_result]) -> None:
        self._module = module
        self._positions = positions
        self._files = files
        self._saved = positions.load()
        self.bytes_read = 0
        self.bytes_in_all = sum(status.st_size for status in files.values())

    def run(self) -> None:
        instance = self._module.stage.instance
        for path, status in self._files.items():
            before = self.bytes_read
            # A file goes to the first instance that is free for it.
            if instance.agree(f"{self._module.name} reads {path}", lambda: instance.number) == instance.number:
                self._read_or_fail(path, status)
            self.bytes_read = before + status.st_size

    def _read_or_fail(self, path: str, status: os.stat_result) -> None:
        try:
            with closing(Content(path)) as content:
                if stat.S_ISREG(status.st_mode):
                    self._read(path, content)
                else:
                    read_pipe(self._module, content.file.fileno(), path, {"path": path})
        except READ_ERRORS as error:
            reject = Reject(0, b"", f"cannot read on: {describe(error)}", is_whole=False)
            self._module.emit([], [reject], source=path, note={"path": path})

    def _read(self, path: str, content: Content) -> None:
        status, before = content.status(), self.bytes_read
        key = f"read:{os.fsencode(os.path.abspath(path))!r}"
        version = [status.st_ino, *stamp_of(status), self._module.stage.store.fingerprint]
        saved = self._resume_point(path, key, version)
        if saved["is_done"]:
            return
        stream = self._module.decoder.stream_after(content.start(saved["offset"]))
        position, stream.number = saved["offset"], saved["line"]

        def emit(decoded: Decoded, *, is_done: bool) -> None:
            offset = position - stream.unfinished_bytes
            reached = {"version": version, "offset": offset, "line": stream.number, "is_done": is_done}
            on_settled = self._positions.step(key, reached, len(decoded.payloads))
            self._module.emit(*decoded, source=path, note={"path": path}, on_settled=on_settled)

        # What is appended meanwhile is not for us, or a job that writes to its own input would never end.
        end = math.inf if content.is_gzip else status.st_size or math.inf
        while position - stream.unfinished_bytes < end and (chunk := content.read_some(position, CHUNK_BYTES)):
            position += len(chunk)
            self.bytes_read = before + (content.file.tell() if content.is_gzip else position)
            emit(stream.feed(chunk), is_done=False)
            self._positions.wait_below_cap()
        emit(stream.finish() if position - stream.unfinished_bytes < end else Decoded([]), is_done=True)

    def _resume_point(self, path: str, key: str, version: list[Any]) -> dict[str, Any]:
        saved: dict[str, Any] | None = self._saved.get(key)
        if saved and saved["version"] == version:
            place = "its end" if saved["is_done"] else f"line {saved['line'] + 1:,}"
            self._module.log.notice(f"Resuming {path} at {place}; --from-start reads it all again.")
            return saved
        if saved:
            self._module.log.notice(
                f"{path} or the pipeline has changed since the last run, so it is read from its start."
            )
        return {"offset": 0, "line": 0, "is_done": False}
