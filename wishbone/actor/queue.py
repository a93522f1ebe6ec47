"""The bounded queue behind one route."""

from collections import deque
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

from gevent.event import Event as Signal

from wishbone.actor.batch import Batch
from wishbone.actor.errors import Undeliverable

if TYPE_CHECKING:
    from wishbone.actor.actor import Actor
    from wishbone.actor.ports import Input

Overflow = Literal["block", "drop"]

# How far past its size a route that closes a loop may grow before its events fail.
LOOP_CAP = 100_000


class Priority(IntEnum):
    """A module serves its queues in this order."""

    STEERING = 0
    # Events that are already under way go before new ones, which keeps loops small.
    RETURNING = 1
    ORDINARY = 2


class Queue:
    """Holds batches, and a share of each one's receipt.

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
        self.length = 0
        self.taken_total = self.dropped_total = 0
        self._batches: deque[Batch] = deque()
        self._books = port.module.stage.books
        self.has_room = Signal()
        self.has_room.set()

    def close_loop(self, inputs: list["Actor"]) -> None:
        """Let the inputs wait for this queue instead of its sender, which could deadlock."""
        self.closes_loop = True
        self.priority = min(self.priority, Priority.RETURNING)
        self.senders = inputs

    @property
    def past_cap(self) -> bool:
        return self.length > self.capacity + LOOP_CAP

    def put(self, batch: Batch) -> None:
        if self.overflow == "drop" and self.length + len(batch) > self.capacity:
            room = self.capacity - self.length
            self._drop(batch[room:])
            batch = batch[:room]
        if batch.receipt.counted:
            self._books.waiting += len(batch)
        if self.closes_loop and self.past_cap:
            self.dropped_total += len(batch)
            batch.receipt.hold()
            self.port.module.consumer.refuse(self.port, batch, Undeliverable(f"the loop {self.name} is overfull"))
        elif batch:
            self._append(batch)

    def take(self) -> Batch:
        """Return the oldest batch, with its share."""
        batch = self._batches.popleft()
        self.length -= len(batch)
        self.taken_total += len(batch)
        self._review()
        return batch

    def _append(self, batch: Batch) -> None:
        count, capacity = len(batch), self.capacity
        for piece in [batch] if count <= capacity else (batch[at : at + capacity] for at in range(0, count, capacity)):
            piece.receipt.hold()
            self._batches.append(piece)
        self.length += count
        self.port.module.actor.announce(self)
        self._review()

    def _drop(self, batch: Batch) -> None:
        self.dropped_total += len(batch)
        if batch.receipt.counted:
            self._books.dropped[f"overflowed at {self.port}"] += len(batch)

    def _review(self) -> None:
        full = self.length > self.capacity
        if full == self.has_room.is_set():
            (self.has_room.clear if full else self.has_room.set)()
            for sender in self.senders:
                sender.set_obstacle(self, full)

    def __str__(self) -> str:
        return f"the queue {self.name} is full"
