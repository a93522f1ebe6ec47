"""What the instances of one run share on disk; see `wishbone.actor.instance.Instance`."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TypeVar, cast

from wishbone.actor.instance import Instance
from wishbone.actor.locks import locked
from wishbone.state.codec import pack, unpack
from wishbone.state.database import transaction

T = TypeVar("T")

# There is a byte for each inode number, up to this one, in a sparse file.
_MARKS = 1 << 24


class Siblings(Instance):
    def __init__(self, number: int, count: int, state_folder: str) -> None:
        super().__init__(number, count)
        self._folder = os.path.join(state_folder, "siblings")

    def start_afresh(self) -> None:
        """For the supervisor, before any instance starts."""
        shutil.rmtree(self._folder, ignore_errors=True)
        os.mkdir(self._folder, 0o700)
        with closing(self._connect()) as database:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("CREATE TABLE agreed (topic BLOB PRIMARY KEY, answer BLOB NOT NULL) WITHOUT ROWID")

    def agree(self, topic: str, decide: Callable[[], T]) -> T:
        with transaction(self._database):
            if row := self._database.execute(
                "SELECT answer FROM agreed WHERE topic = ?", [os.fsencode(topic)]
            ).fetchone():
                return cast(T, unpack(row[0]))
            self.overrule(topic, answer := decide())
            return answer

    def overrule(self, topic: str, answer: object) -> None:
        self._database.execute("REPLACE INTO agreed VALUES (?, ?)", (os.fsencode(topic), pack(answer)))

    @contextmanager
    def turn_at(self, name: str) -> Iterator[None]:
        with open(os.path.join(self._folder, name), "a") as file, locked(file.fileno()):
            yield

    def mark_writing(self, inode: int, is_writing: bool) -> None:
        os.pwrite(self._marks, bytes([is_writing]), inode % _MARKS)

    def is_half_written(self, inode: int) -> bool:
        return os.pread(self._marks, 1, inode % _MARKS) == b"\1"

    def is_any_half_written(self) -> bool:
        return b"\1" in os.pread(self._marks, _MARKS, 0)

    @cached_property
    def _marks(self) -> int:
        return os.open(os.path.join(self._folder, "writing"), os.O_RDWR | os.O_CREAT, 0o600)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(os.path.join(self._folder, "agreed.db"), timeout=30, isolation_level=None)
        # Nothing here is of use after a power cut.
        database.execute("PRAGMA synchronous = OFF")
        return database
