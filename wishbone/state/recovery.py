"""Moves rows between the journal and the failed events, at a start or a replay."""

import os
from collections.abc import Container, Iterator
from sqlite3 import Connection
from typing import NamedTuple

from wishbone.actor.envelope import TTL
from wishbone.actor.receipt import UNWATCHED
from wishbone.state.codec import Damaged, pack_batch, unpack_batch
from wishbone.state.database import connect, transaction
from wishbone.state.failed import insert_rows, rows_of
from wishbone.state.folder import Folder
from wishbone.state.journal import RECOVERED

# A module's name, and that of one of its queues.
Destination = tuple[str, str]


class Backlog(NamedTuple):
    module: str
    queue: str
    events: int
    size: int


def backlogs(database: Connection, after_id: int = 0) -> list[Backlog]:
    statement = "SELECT module, queue, sum(events), sum(length(batch)) FROM journal WHERE id > ? GROUP BY 1, 2"
    return [Backlog(*row) for row in database.execute(statement, (after_id,))]


def last_id(database: Connection) -> int:
    return int(database.execute("SELECT ifnull(max(id), 0) FROM journal").fetchone()[0])


def gather_journals(database: Connection, folder: Folder) -> Iterator[str]:
    """Move what the instances of an earlier run left into the folder's own database. Yield what went wrong."""
    for other in folder.of_instances():
        if not os.path.exists(other.database):
            continue
        try:
            connect(other.database, verify=True).close()
        except Damaged as error:
            yield f"The journal of an instance was damaged ({error}) and is set aside as {other.set_database_aside()}."
            continue
        database.execute("ATTACH ? AS other", (other.database,))
        with transaction(database):
            for table, columns in ("journal", "lane, events"), ("failed", "time, error"):
                names = f"module, queue, {columns}, batch"
                database.execute(f"INSERT INTO {table} ({names}) SELECT {names} FROM other.{table} ORDER BY id")
        database.execute("DETACH other")
        os.remove(other.database)


def take_replayed(database: Connection) -> list[Backlog]:
    """Move the failed events that were marked for replay into the journal."""
    before = last_id(database)
    database.create_function("revived", 1, _revived)
    database.execute(
        f"""INSERT INTO journal (module, queue, lane, events, batch)
        SELECT module, queue, {RECOVERED}, 1, revived(batch) FROM failed WHERE replay ORDER BY id"""
    )
    database.execute("DELETE FROM failed WHERE replay")
    return backlogs(database, before)


def _revived(packed: bytes) -> bytes:
    """Give a new TTL to an event that would otherwise expire again at once."""
    batch = unpack_batch(packed, UNWATCHED)
    return packed if batch.envelope.ttl > 1 else pack_batch(batch.with_envelope(ttl=TTL, has_expired=False))


def fail_orphans(
    database: Connection, found: list[Backlog], known: Container[Destination], time: float
) -> list[Backlog]:
    """Make failed events of the rows whose queue is gone, and return their backlogs."""
    orphans = [backlog for backlog in found if backlog[:2] not in known]
    for orphan in orphans:
        fail_backlog(
            database, orphan, f"the queue {orphan.module}.{orphan.queue} is no longer in the bootstrap file", time
        )
    return orphans


def fail_backlog(database: Connection, backlog: Backlog, error: str, time: float) -> None:
    where = "FROM journal WHERE module = ? AND queue = ?"
    for (packed,) in database.execute(f"SELECT batch {where} ORDER BY id", backlog[:2]):
        batch = unpack_batch(packed, UNWATCHED)
        insert_rows(database, rows_of(backlog.module, backlog.queue, time, batch, [error] * len(batch)))
    database.execute(f"DELETE {where}", backlog[:2])
