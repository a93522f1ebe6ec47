"""The bounded queue behind one route."""

from collections import deque
from enum import IntEnum
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from gevent.event import Event as Signal

from wishbone.actor.batch import Batch
from wishbone.actor.errors import Undeliverable
from wishbone.actor.store import Spool, Unstorable

if TYPE_CHECKING:
    from wishbone.actor.actor import Actor
    from wishbone.actor.ports import Input

Overflow = Literal["block", "drop", "disk"]

# How far past its size a route that closes a loop may grow before its events fail.
LOOP_CAP = 100_000


class Priority(IntEnum):
    """A module serves its queues in this order."""

    STEERING = 0
    # Events that are already under way go before new ones, which keeps loops small.
    RETURNING = 1
    ORDINARY = 2


class Queue:
    """Holds batches, and a share of each one's receipt. Later ones may wait in the journal.

    `put` never waits. What does not fit counts as still in its sender's hands: the senders
    take no new work until it is in. So an actor is only ever stopped between two batches,
    where it is free to serve its steering queues.
    """

    def __init__(self, source: str, port: "Input", capacity: int, overflow: Overflow = "block") -> None:
        self.name = f"{source} -> {port}"
        self.port = port
        self.capacity = capacity
        self.overflow = overflow
        self.priority = Priority.STEERING if port.steers else Priority.ORDINARY
        self.closes_loop = False
        # Who stands still while this queue is full.
        self.senders: list[Actor] = []
        self.spool: Spool | None = None
        self.length = self.taken_total = self.dropped_total = 0
        self.has_room = Signal()
        self.has_room.set()
        self._batches: deque[Batch] = deque()
        self._stage = port.module.stage
        self._journals_all = self._holds_unjournaled = False

    def close_loop(self, inputs: list["Actor"]) -> None:
        """Let the inputs wait for this queue instead of its sender, which could deadlock."""
        self.closes_loop = True
        self.priority = min(self.priority, Priority.RETURNING)
        self.senders = inputs

    def detach(self) -> None:
        """Let go of both ends, for a reload. The events stay."""
        self.port.module.actor.forget(self)
        for sender in self.senders:
            sender.set_obstacle(self, False)
        self.has_room.set()
        self.senders = []
        self.closes_loop = self._journals_all = False

    def attach(self, port: "Input", sender: "Actor | None") -> None:
        """Feed this port from now on. Without a sender its events are older than others, and go first."""
        self.port = port
        self.senders = [sender] if sender else []
        self.priority = Priority.STEERING if port.steers else Priority.ORDINARY if sender else Priority.RETURNING
        port.queues.append(self)

    def journal_all(self) -> None:
        """Write every batch to the journal, for an input whose sender waits until it is safe."""
        self._journals_all = True
        self._open_spool()
        self.review()

    @property
    def past_cap(self) -> bool:
        return self.length > self.capacity + LOOP_CAP

    @property
    def first_length(self) -> int:
        return len(self._batches[0]) if self._batches else 0

    @property
    def on_disk(self) -> int:
        return self.spool.length if self.spool else 0

    def put(self, batch: Batch) -> None:
        if self.overflow == "drop" and self.length + len(batch) > self.capacity:
            room = max(self.capacity - self.length, 0)
            self._drop(batch[room:])
            batch = batch[:room]
        if not batch:
            return
        if batch.receipt.counted:
            self._stage.books.waiting += len(batch)
        if self.closes_loop and self.past_cap:
            self.dropped_total += len(batch)
            batch.receipt.hold()
            self.port.module.consumer.refuse(self.port, batch, Undeliverable(f"the loop {self.name} is overfull"))
        elif not (self._uses_journal() and self._put_in_journal(batch)):
            self._append(batch)
        self.review()

    def take(self, size: int | None = None) -> Batch:
        """Return the oldest batch, with its share; given a size, as many events as are waiting up to that."""
        parts = [self._take_at_most(size or self.capacity)]
        wanted = (size or 0) - len(parts[0])
        while wanted > 0 and self._batches and parts[0].can_merge(self._batches[0]):
            parts.append(self._take_at_most(wanted))
            wanted -= len(parts[-1])
        self._holds_unjournaled &= bool(self.length)
        self.review()
        return Batch.merge(parts)

    def put_back(self, batch: Batch) -> None:
        """Return events to the front, to be tried again."""
        batch.receipt.hold()
        self._batches.appendleft(batch)
        self.length += len(batch)
        self.taken_total -= len(batch)
        self.port.module.actor.announce(self)
        self.review()

    def restore(self, batch: Batch) -> None:
        """Take a batch back from the journal, and the first share of its receipt."""
        self._append(batch)
        batch.receipt.release()

    def secure(self) -> None:
        """Write what is in memory to the journal too, so that its inputs need not wait for it."""
        for position, batch in enumerate(list(self._batches)):
            if batch.receipt.counted and self._open_spool() and batch.receipt.issuer is not self.spool:
                assert self.spool
                try:
                    self._check_journalable(batch)
                    self._batches[position] = self.spool.secure(batch)
                except Unstorable:
                    self._holds_unjournaled = True
                else:
                    batch.receipt.release()
        self.review()

    def save(self) -> int:
        """At the end of a run, leave in the journal exactly what is left here. Return its count."""
        for receipt, pieces in groupby(self._batches, attrgetter("receipt")):
            if self.spool and receipt.issuer is self.spool:
                self.spool.trim(Batch.concatenate(list(pieces)))
        self.secure()
        return self.on_disk + sum(len(one) for one in self._batches if self.spool and one.receipt.issuer is self.spool)

    def review(self) -> None:
        """Refill from the journal, and tell the senders if there is room."""
        spool, full = self.spool, self.length > self.capacity
        if spool:
            if spool.length and self.length < self.capacity:
                spool.fetch()
            if self._uses_journal() and not self._holds_unjournaled:
                # Without a backlog a module goes on regardless, since its work is what frees the journal.
                full = bool(full or spool.length or self._journals_all) and spool.trouble() is not None
            if self.priority is Priority.RETURNING:
                self.port.module.actor.expect(self, bool(spool.length))
        if full == self.has_room.is_set():
            (self.has_room.clear if full else self.has_room.set)()
            for sender in self.senders:
                sender.set_obstacle(self, full)

    def _uses_journal(self) -> bool:
        if self._journals_all or self.overflow == "disk" or self.on_disk:
            return True
        return self.overflow == "block" and self.port.module.consumer.is_stalled

    def _open_spool(self) -> bool:
        self.spool = self.spool or self._stage.store.spool(self)
        return self.spool is not None

    def _put_in_journal(self, batch: Batch) -> bool:
        fits = not self.on_disk and self.length + len(batch) <= self.capacity
        must_be_safe = self._journals_all or self.port.module.consumer.is_stalled
        if (fits and not must_be_safe) or not batch.receipt.counted or not self._open_spool():
            return False
        assert self.spool
        try:
            self._check_journalable(batch)
            if fits:
                self.restore(self.spool.secure(batch))
            else:
                if not self.on_disk:
                    # Older events go first, so that the journal keeps their order.
                    self.secure()
                self.spool.push(batch)
        except Unstorable:
            self._holds_unjournaled = True
            return False
        return True

    def _check_journalable(self, batch: Batch) -> None:
        if batch.receipt.is_brokered and self.overflow != "disk":
            raise Unstorable("these events wait in their broker")

    def _append(self, batch: Batch) -> None:
        count, capacity = len(batch), self.capacity
        for piece in [batch] if count <= capacity else (batch[at : at + capacity] for at in range(0, count, capacity)):
            piece.receipt.hold()
            self._batches.append(piece)
        self.length += count
        self.port.module.actor.announce(self)

    def _take_at_most(self, size: int) -> Batch:
        batch = self._batches.popleft()
        if len(batch) > size:
            batch.receipt.hold()
            self._batches.appendleft(batch[size:])
            batch = batch[:size]
        self.length -= len(batch)
        self.taken_total += len(batch)
        return batch

    def _drop(self, batch: Batch) -> None:
        self.dropped_total += len(batch)
        if batch.receipt.counted:
            self._stage.books.dropped[f"overflowed at {self.port}"] += len(batch)

    def __str__(self) -> str:
        trouble = self.spool and self.spool.trouble()
        return f"the queue {self.name} is full" + (f" and {trouble}" if trouble else "")
