"""The table of failed events: what a router writes there, and what the command line does with it."""

import reprlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from wishbone.actor.actor import Actor
from wishbone.actor.batch import Batch
from wishbone.actor.event import Event
from wishbone.actor.ports import Input
from wishbone.actor.receipt import UNWATCHED
from wishbone.actor.store import Unstorable
from wishbone.state.codec import pack_batch, unpack_batch
from wishbone.state.database import insert_all, shrink
from wishbone.state.writer import Writer

Row = tuple[str, str, float, str, bytes]

_MAX_UNSYNCED_BYTES = 1_000_000


def rows_of(module: str, queue: str, time: float, batch: Batch, errors: Sequence[str]) -> list[Row]:
    return [
        (module, queue, time, error.encode(errors="backslashreplace").decode(), _packed(batch[at : at + 1]))
        for at, error in enumerate(errors)
    ]


def _packed(single: Batch) -> bytes:
    try:
        return pack_batch(single, or_repr=True)
    except Unstorable:
        # It holds itself, or is nested too deeply.
        return pack_batch(Batch.of([reprlib.repr(single.payloads[0])], single.receipt))


def insert_rows(database: Connection, rows: Sequence[Row]) -> None:
    insert_all(database, "failed (module, queue, time, error, batch)", rows)


def ever_kept(database: Connection) -> int:
    return int(database.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'failed'").fetchone()[0])


def stored_size(database: Connection) -> int:
    return int(database.execute("SELECT total(length(batch) + length(error)) FROM failed").fetchone()[0])


class Keeper:
    """Writes a router's failed events. At the quota, or ahead of the disk, their modules wait."""

    def __init__(self, writer: Writer, quota: int) -> None:
        self._writer = writer
        self.quota = quota
        self._size = self._unsynced = 0
        self._unwritten: deque[tuple[list[Row], Callable[[], object]]] = deque()
        self._waiting: set[Actor] = set()

    def keep(self, port: Input, batch: Batch, errors: list[str], on_kept: Callable[[], object]) -> None:
        self._unwritten.append((rows_of(port.module.name, port.name, port.module.clock.time(), batch, errors), on_kept))
        self.write()
        if self._must_wait():
            self._waiting.add(port.module.actor)
            port.module.actor.set_obstacle(self, True)

    def set_size(self, stored: int) -> None:
        self._size = stored + self._unsynced
        self.write()

    def write(self, *, past_quota: bool = False) -> None:
        while self._unwritten and (past_quota or self._size < self.quota):
            self._submit(*self._unwritten.popleft())
        if not self._must_wait():
            while self._waiting:
                self._waiting.pop().set_obstacle(self, False)

    def _submit(self, rows: list[Row], on_kept: Callable[[], object]) -> None:
        size = sum(len(error) + len(packed) for *_, error, packed in rows)
        self._size += size
        self._unsynced += size

        def synced(_: object) -> None:
            self._unsynced -= size
            on_kept()
            self.write()

        self._writer.submit(lambda database: insert_rows(database, rows), synced)

    def _must_wait(self) -> bool:
        return bool(self._unwritten) or self._unsynced > _MAX_UNSYNCED_BYTES

    def __str__(self) -> str:
        if self._unwritten:
            return f"the failed events are at their quota of {self.quota:,} bytes (see `wishbone failed`)"
        return self._writer.trouble or "failed events are being written"


class Failed(NamedTuple):
    id: int
    module: str
    queue: str
    time: float
    # Whether it was replayed, and waits for a router to take it up.
    is_replayed: bool
    error: str
    event: Event


class Selection:
    """Failed events by id or module; with neither, all of them."""

    def __init__(self, database: Connection, ids: Sequence[int] = (), module: str | None = None) -> None:
        self._database = database
        self._where = "(:module IS NULL OR module = :module)" + (
            f" AND id IN ({','.join(map(str, ids))})" if ids else ""
        )
        self._values = {"module": module}

    def __iter__(self) -> Iterator[Failed]:
        for *head, replay, error, packed in self._run(
            "SELECT id, module, queue, time, replay, error, batch FROM failed"
        ):
            [event] = unpack_batch(packed, UNWATCHED)
            yield Failed._make([*head, bool(replay), error, event])

    def ids(self) -> set[int]:
        return {row[0] for row in self._run("SELECT id FROM failed")}

    def modules(self) -> set[str]:
        return {row[0] for row in self._run("SELECT DISTINCT module FROM failed")}

    def replay(self, module: str | None = None, queue: str | None = None) -> int:
        """Mark the events for the router to put back: where they failed, or into the given queue."""
        statement = "UPDATE failed SET replay = 1, module = ifnull(:to, module), queue = ifnull(:queue, queue)"
        return int(self._run(statement, to=module, queue=queue).rowcount)

    def purge(self) -> int:
        count = int(self._run("DELETE FROM failed").rowcount)
        shrink(self._database)
        return count

    def _run(self, statement: str, **values: Any) -> Any:
        return self._database.execute(f"{statement} WHERE {self._where}", self._values | values)
