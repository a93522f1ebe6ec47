"""The bytes of a file, decompressed if its name says so."""

import gzip
import os
import zlib

from wishbone.actor.threads import in_thread

# What reading may raise; a gzip file that is cut short gives EOFError.
READ_ERRORS = (OSError, EOFError, zlib.error)

_START_BYTES = 64 * 1024

Stamp = list[int]


def stamp_of(status: os.stat_result) -> Stamp:
    """Return what changes when a file is written to."""
    return [status.st_size, status.st_mtime_ns]


class Content:
    def __init__(self, path: str) -> None:
        # Non-blocking, in case the path is a pipe.
        self.file = open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
        self._gzip = gzip.GzipFile(fileobj=self.file) if path.endswith(".gz") else None
        self.is_gzip = self._gzip is not None

    def status(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    def read_some(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes; none only at the end."""
        if self._gzip is None:
            return os.pread(self.file.fileno(), size, offset)
        if self._gzip.tell() != offset:
            # Getting there means decompressing all before it.
            in_thread(self._gzip.seek, offset)
        return self._gzip.read1(size)

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes; fewer only at the end."""
        found = b""
        while len(found) < size and (more := self.read_some(offset + len(found), size - len(found))):
            found += more
        return found

    def start(self, offset: int) -> bytes:
        """Return enough of what lies before an offset for a decoder to go on there."""
        return self.read(0, min(offset, _START_BYTES))

    def has(self, expected: bytes, *, ending_at: int) -> bool:
        return self.read(ending_at - len(expected), len(expected)) == expected

    def length(self) -> int:
        return in_thread(self._gzip.seek, 0, os.SEEK_END) if self._gzip else self.status().st_size

    def close(self) -> None:
        self.file.close()
