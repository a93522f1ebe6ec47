"""Batches that wait on disk for a queue.

A row names the queue that it is bound for, and a lane. Each route of a run has a lane of
its own, so that it keeps its order. The rows of earlier runs, and replayed events, feed one
more queue for each destination.
"""

from sqlite3 import Connection
from typing import Any

from msgspec import Struct

from wishbone.actor.batch import Batch
from wishbone.actor.errors import WishboneError
from wishbone.actor.queue import Queue
from wishbone.actor.receipt import Receipt
from wishbone.state.codec import Damaged, pack_batch, unpack_batch
from wishbone.state.writer import Writer

# Rows that need no reading back in this run, and rows for the recovery queue.
IN_MEMORY, RECOVERED = -1, 0

# How far a spool may run ahead of the disk.
_MAX_UNSYNCED_BYTES = 1_000_000
_MAX_ROWS_PER_FETCH = 200


class Entry(Struct):
    size: int
    # The thread sets it, before any later work needs it.
    id: int | None = None


class Journal:
    def __init__(self, writer: Writer, quota: int) -> None:
        self.writer = writer
        self.quota = quota
        self.size = 0
        # Rows up to this one were written by earlier runs.
        self.last_old_id = 0
        self._spools: list[Spool] = []
        self._to_erase: list[Entry] = []
        writer.on_trouble = self._review

    def spool(self, queue: Queue, *, is_recovery: bool = False) -> "Spool":
        self._spools.append(Spool(self, queue, RECOVERED if is_recovery else len(self._spools) + 1))
        return self._spools[-1]

    def trouble(self) -> str | None:
        if self.size >= self.quota:
            return f"the journal is at its quota of {self.quota:,} bytes (--journal-quota)"
        return self.writer.trouble

    def grow(self, size: int) -> None:
        was_full = self.size >= self.quota
        self.size += size
        if was_full != (self.size >= self.quota):
            self._review()

    def erase(self, entry: Entry) -> None:
        if not self._to_erase:
            self.writer.before_next_commit(self._erase_now)
        self._to_erase.append(entry)

    def _erase_now(self) -> None:
        entries, self._to_erase = self._to_erase, []

        def delete(database: Connection) -> None:
            database.execute(f"DELETE FROM journal WHERE id IN ({','.join(str(entry.id) for entry in entries)})")

        self.writer.submit(delete, lambda _: self.grow(-sum(entry.size for entry in entries)))

    def _review(self) -> None:
        for spool in self._spools:
            spool.queue.review()


class Spool:
    """One queue's rows; see `wishbone.actor.store.Spool`."""

    def __init__(self, journal: Journal, queue: Queue, lane: int) -> None:
        self.queue = queue
        self.length = 0
        self._journal = journal
        self._lane = lane
        self._destination = queue.port.module.name, queue.port.name
        self._cursor = 0 if lane == RECOVERED else journal.last_old_id
        self._unsynced_bytes = 0
        self._is_fetching = False
        self._entries: dict[Receipt, Entry] = {}

    def trouble(self) -> str | None:
        return self._journal.trouble() or ("the disk is behind" if self._unsynced_bytes > _MAX_UNSYNCED_BYTES else None)

    def push(self, batch: Batch) -> None:
        self._insert(batch, self._lane)
        self.length += len(batch)

    def secure(self, batch: Batch) -> Batch:
        return batch.with_envelope(receipt=self._receipt_for(self._insert(batch, IN_MEMORY)))

    def trim(self, batch: Batch) -> None:
        entry, packed = self._entries[batch.receipt], pack_batch(batch)
        statement = "UPDATE journal SET events = ?1, batch = ?2 WHERE id = ?3 AND events > ?1"
        self._journal.writer.submit(lambda database: database.execute(statement, (len(batch), packed, entry.id)))

    def fetch(self) -> None:
        if not self._is_fetching:
            self._is_fetching = True
            self._journal.writer.submit(self._select, self._restore)

    def _insert(self, batch: Batch, lane: int) -> Entry:
        packed, receipt, count = pack_batch(batch), batch.receipt, len(batch)
        entry = Entry(len(packed))

        def insert(database: Connection) -> None:
            statement = "INSERT INTO journal (module, queue, lane, events, batch) VALUES (?, ?, ?, ?, ?)"
            entry.id = database.execute(statement, (*self._destination, lane, count, packed)).lastrowid

        def synced(_: object) -> None:
            self._unsynced_bytes -= entry.size
            receipt.release()
            self.queue.review()

        receipt.hold()
        self._unsynced_bytes += entry.size
        self._journal.writer.submit(insert, synced)
        self._journal.grow(entry.size)
        return entry

    def _receipt_for(self, entry: Entry) -> Receipt:
        receipt = Receipt(self)
        self._entries[receipt] = entry
        receipt.when_settled(lambda: self._journal.erase(self._entries.pop(receipt)))
        return receipt

    def _select(self, database: Connection) -> list[Any]:
        """Read rows until they would fill the queue."""
        old_rows_until = self._journal.last_old_id if self._lane == RECOVERED else 0
        statement = """SELECT id, events, batch FROM journal
            WHERE id > ? AND module = ? AND queue = ? AND (lane = ? OR id <= ?) ORDER BY id LIMIT ?"""
        rows, events = [], 0
        for row in database.execute(
            statement, (self._cursor, *self._destination, self._lane, old_rows_until, _MAX_ROWS_PER_FETCH)
        ):
            rows.append(row)
            events += row[1]
            if events >= self.queue.capacity:
                break
        return rows

    def _restore(self, rows: list[Any]) -> None:
        if not rows:
            raise WishboneError(f"{self.length:,} events for {self.queue.port} are missing from the journal")
        for self._cursor, events, packed in rows:
            self.length -= events
            receipt = self._receipt_for(Entry(len(packed), self._cursor))
            try:
                self.queue.restore(unpack_batch(packed, receipt))
            except Damaged as error:
                # Its bytes are kept as the first of as many failed events as it held.
                remains = Batch.of([packed, *[None] * (events - 1)], receipt)
                self.queue.port.module.consumer.refuse(self.queue.port, remains, error)
        self._is_fetching = False
        self.queue.review()
