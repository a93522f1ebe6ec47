"""Files of whole records: appending, rolling and repairing."""

import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from gevent.os import nb_write

from wishbone.actor.errors import Undeliverable
from wishbone.actor.locks import locked
from wishbone.protocol.base import Encoder


class Appender:
    """An open file, and the folders that must be synced before its name is safe.

    Other processes may append to it too: call `look` and `append` inside `locked`.
    """

    def __init__(self, path: str, terminator: bytes, header: bytes) -> None:
        self._path, self._terminator, self._header = path, terminator, header
        self._unsynced_folders = [] if os.path.exists(path) else _make_folders(os.path.dirname(os.path.abspath(path)))
        # Non-blocking, in case the path is a pipe.
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
        self.status = os.fstat(self._descriptor)
        self.is_regular = stat.S_ISREG(self.status.st_mode)
        self.is_new, self.is_in_use = True, False
        self._owed = b""

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.is_in_use = True
        try:
            with locked(self._descriptor):
                yield
        finally:
            self.is_in_use = False

    @property
    def is_at_path(self) -> bool:
        try:
            return os.path.samestat(os.stat(self._path), self.status)
        except FileNotFoundError:
            return False

    def look(self) -> None:
        """Find out how large the file is, and what must come before our records."""
        size = os.fstat(self._descriptor).st_size if self.is_regular else int(not self.is_new)
        self.is_empty = not size
        self._owed = self._header if self.is_empty else b""
        if self.is_new and size and self.is_at_path:
            if self._header and _first_line(self._path) != self._header.rstrip():
                raise Undeliverable(f"{self._path} has another header; set the protocol's columns to match it")
            # A last line that lacks its end must not run into our first.
            self._owed = b"" if _ends_with(self._path, self._terminator, size) else self._terminator
        self.size = size + len(self._owed)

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
        self.is_new = False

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


def cut_torn_record(path: str, encoder: Encoder, keep: Callable[[bytes], str]) -> str | None:
    """Cut off what follows the last whole record, once `keep` has it, and return what that gave."""
    with open(path, "r+b") as file:
        file.seek(whole := encoder.whole_bytes(file) if os.path.getsize(path) else 0)
        if not (torn := file.read()):
            return None
        kept = keep(torn)
        file.truncate(whole)
        return kept


def roll(path: str, keep: int | None) -> None:
    """Rename a file to `<path>.1`, after moving up those before it."""
    free = next(number for number in count(1) if number == keep or not os.path.exists(f"{path}.{number}"))
    for number in range(free, 1, -1):
        os.replace(f"{path}.{number - 1}", f"{path}.{number}")
    os.replace(path, f"{path}.1")


def _make_folders(folder: str) -> list[str]:
    """Create a folder, and return those whose entries change when it gets a new file."""
    changed = [folder]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    os.makedirs(folder, exist_ok=True)
    return changed


def _first_line(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.readline(1_000_000).removeprefix(BOM_UTF8).rstrip()


def _ends_with(path: str, ending: bytes, size: int) -> bool:
    if not size or not os.access(path, os.R_OK):
        return True
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), len(ending), max(size - len(ending), 0)) == ending
