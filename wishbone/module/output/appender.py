"""Appending whole records to a file."""

import os
import stat

from gevent.os import nb_write


class Appender:
    """An open file, and the folders that must be synced before its name is safe."""

    def __init__(self, path: str, terminator: bytes) -> None:
        self._unsynced_folders = [] if os.path.exists(path) else _make_folders(os.path.dirname(os.path.abspath(path)))
        # Non-blocking, in case the path is a pipe.
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
        status = os.fstat(self._descriptor)
        self.is_regular = stat.S_ISREG(status.st_mode)
        self.size = status.st_size
        # A last line that lacks its end must not run into our first.
        self._owed = terminator if self.is_regular and not _ends_with(path, terminator, self.size) else b""

    def append(self, records: bytes) -> None:
        """Write all of the records or, in a regular file, none."""
        rest = memoryview(self._owed + records)
        written = 0
        try:
            while written < len(rest):
                written += nb_write(self._descriptor, rest[written:])
        except OSError:
            if written and self.is_regular:
                os.ftruncate(self._descriptor, os.lseek(self._descriptor, 0, os.SEEK_CUR) - written)
            raise
        self._owed = b""
        self.size += written

    def sync(self) -> None:
        """Make what was written safe. This blocks, so call it in a thread."""
        if self.is_regular:
            os.fsync(self._descriptor)
        for folder in self._unsynced_folders:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


def _make_folders(folder: str) -> list[str]:
    """Create a folder, and return those whose entries change when it gets a new file."""
    changed = [folder]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    os.makedirs(folder, exist_ok=True)
    return changed


def _ends_with(path: str, ending: bytes, size: int) -> bool:
    if not size or not os.access(path, os.R_OK):
        return True
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), len(ending), max(size - len(ending), 0)) == ending
