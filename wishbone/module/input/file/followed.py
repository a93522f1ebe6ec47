"""One file that is being followed."""

import os
from collections import deque
from typing import Any, NamedTuple

from wishbone.module.input.file.content import Content, Stamp
from wishbone.protocol.base import CHUNK_BYTES, Decoded, Decoder

# A file is known by its device and inode, so many leading bytes, and so many before our place in it.
HEAD_BYTES = 512
WINDOW_BYTES = 256
_CHECKPOINTS = 16

Inode = tuple[int, int]


class Checkpoint(NamedTuple):
    """A place between two lines, and the bytes before it."""

    offset: int = 0
    line: int = 0
    window: bytes = b""


class Replaced(Exception):
    """The file no longer holds what was read from it."""


class Followed:
    def __init__(self, key: str, path: str, inode: Inode, decoder: Decoder) -> None:
        self.key = key
        # Its path when it was first seen, and now.
        self.origin = self.path = path
        self.inode = inode
        self.is_gzip = path.endswith(".gz")
        self.head = b""
        # When it had last been written to, the last time that we looked.
        self.modified_ns = 0
        # Whether all of it so far is the start of another file, and so was not read.
        self.is_copy = False
        # Its stamp when it was last read to its end.
        self.stamp: Stamp | None = None
        # Since when it has been outside the pattern without growing.
        self.idle_since: float | None = None
        self.content: Content | None = None
        self._decoder = decoder
        self.move_to(Checkpoint())

    @classmethod
    def from_saved(cls, key: str, saved: dict[str, Any], decoder: Decoder) -> "Followed":
        file = cls(key, saved["origin"], (saved["device"], saved["inode"]), decoder)
        file.path, file.head, file.is_copy, file.stamp = saved["path"], saved["head"], saved["is_copy"], saved["stamp"]
        file.modified_ns = saved["modified_ns"]
        file.move_to(Checkpoint(saved["offset"], saved["line"], saved["window"]))
        return file

    def to_saved(self, *, is_gone: bool = False) -> dict[str, Any]:
        return self.checkpoints[-1]._asdict() | {
            "origin": self.origin,
            "path": self.path,
            "device": self.inode[0],
            "inode": self.inode[1],
            "head": self.head,
            "modified_ns": self.modified_ns,
            "is_copy": self.is_copy,
            "is_gone": is_gone,
            # Only a compressed file is costly to look into again.
            "stamp": self.stamp if self.is_gzip else None,
        }

    def move_to(self, checkpoint: Checkpoint) -> None:
        self.checkpoints = deque([checkpoint], _CHECKPOINTS)
        self.position, self._window = checkpoint.offset, checkpoint.window
        self._stream = self._decoder.stream()
        self._stream.number = checkpoint.line
        self._is_primed = False

    def open(self) -> Content:
        if self.content is None:
            self.content = Content(self.path)
            if self.content.status().st_ino != self.inode[1]:
                self.close()
                raise FileNotFoundError(self.path)
        return self.content

    def close(self) -> None:
        if self.content:
            self.content.close()
            self.content = None

    def verify(self) -> None:
        content = self.open()
        if content.is_gzip != self.is_gzip:
            raise Replaced
        if content.read(0, len(self.head)) != self.head or not content.has(self._window, ending_at=self.position):
            raise Replaced

    def read(self) -> Decoded | None:
        """Decode the next chunk, if there is one."""
        content, window = self.open(), self._window
        if not self._is_primed:
            self._stream, self._is_primed = self._decoder.stream_after(content.start(self.position)), True
            self._stream.number = self.checkpoints[-1].line
        if content.is_gzip:
            seen = window + content.read_some(self.position, CHUNK_BYTES)
        else:
            # One read for both, so that a truncation cannot slip in between.
            seen = content.read_some(self.position - len(window), len(window) + CHUNK_BYTES)
            if not seen.startswith(window):
                raise Replaced
        if not (chunk := seen[len(window) :]):
            return None
        if self.position == len(self.head):
            self.head += chunk[: HEAD_BYTES - len(self.head)]
        self.position += len(chunk)
        self._window = seen[-WINDOW_BYTES:]
        decoded = self._stream.feed(chunk)
        unfinished = self._stream.unfinished_bytes
        if unfinished < len(chunk):
            end = len(seen) - unfinished
            self.checkpoints.append(
                Checkpoint(self.position - unfinished, self._stream.number, seen[max(end - WINDOW_BYTES, 0) : end])
            )
        return decoded

    def finish(self) -> Decoded:
        """Take an unfinished last line as whole, since no more will come."""
        decoded = self._stream.finish()
        self.checkpoints.append(Checkpoint(self.position, self._stream.number, self._window))
        return decoded

    def skip_to(self, offset: int) -> None:
        content = self.open()
        self.head = content.read(0, min(HEAD_BYTES, offset))
        self.move_to(Checkpoint(offset, 0, content.read(max(offset - WINDOW_BYTES, 0), min(offset, WINDOW_BYTES))))


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino
