"""What the ends of a route do on any broker. A message is one batch of whole events."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Undeliverable
from wishbone.actor.ports import Output
from wishbone.actor.receipt import Receipt
from wishbone.actor.retries import UNTRIED
from wishbone.actor.store import Unstorable
from wishbone.module.decoding import Note
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import MAX_UNSETTLED
from wishbone.module.output.base import OutputModule
from wishbone.protocol.base import Reject
from wishbone.state.codec import Damaged, pack_batch, unpack_batch

DEFAULT_SIZE = 100_000

_MESSAGE_BYTES = 1_000_000
# Joining batches costs something for each event, which only small ones repay.
_SMALL_BATCH = 100
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1


class Link(NamedTuple):
    url: str
    # Of the stream or the queue.
    name: str
    # How many events may wait in the broker.
    size: int
    claim_after: float
    sender: str
    # Whether this host runs both ends.
    is_internal: bool

    @property
    def place(self) -> tuple[str, str]:
        """Where the events are, whoever logs in."""
        return self.url.rpartition("@")[2].rpartition("://")[2], self.name


class Backlog(NamedTuple):
    """A number of messages."""

    unread: int
    # With those that a worker has taken and not yet settled, where the broker tells.
    unsettled: int


class Sender(OutputModule):
    """It goes before a broker's output module among the bases."""

    def __init__(self, actor_config: ActorConfig, link: Link, **arguments: Any) -> None:
        super().__init__(actor_config, **arguments)
        self.link = link
        self._message_bytes, self._events_per_message = _MESSAGE_BYTES, _SMALL_BATCH
        # The sizes of our latest messages, since a broker counts only messages.
        self._sizes: deque[int] = deque()
        self._events_in_sizes = 0

    def backlog(self) -> Backlog:
        raise NotImplementedError

    @property
    def batch_size(self) -> int | None:  # type: ignore[override]
        """One batch is one message, so a stop never puts back events that the broker has."""
        first = max((queue.first_length for queue in self.inbox.queues), default=0)
        ready = first if first >= _SMALL_BATCH else min(self.stage.queue_size, self.link.size)
        return min(ready, self._events_per_message)

    def consume_batch(self, batch: Batch) -> None:
        # To an event, a route is a route, however it is carried.
        batch = batch.with_envelope(ttl=batch.envelope.ttl + 1, visited=batch.envelope.visited[:-1])
        try:
            if not self._send(batch):
                batch.fail_all(UNTRIED)
        except (Undeliverable, Unstorable):
            if len(batch) == 1:
                raise
            self._events_per_message = len(batch) // 2
            batch.fail_all(UNTRIED)

    def _send(self, batch: Batch) -> bool:
        message = pack_batch(batch)
        self._events_per_message = self._message_bytes * len(batch) // len(message) or 1
        if len(batch) > 2 * self._events_per_message or not self._wait_for_workers(len(batch)):
            return False
        try:
            super().consume_batch(Batch.of([message], batch.receipt))
        except Undeliverable:
            self._message_bytes = min(self._message_bytes, len(message) // 2)
            raise
        self._sizes.append(len(batch))
        self._events_in_sizes += len(batch)
        return True

    def _wait_for_workers(self, count: int) -> bool:
        """Return False if a reload wants our hands empty first."""
        obstacle, pause = f"the broker holds about {self.link.size:,} events of {self.link.name}", _SHORTEST_PAUSE
        try:
            while not self._has_room_for(count):
                if self.actor.is_paused:
                    return False
                self.actor.set_obstacle(obstacle, True)
                self.clock.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            self.actor.set_obstacle(obstacle, False)
        return True

    def _has_room_for(self, count: int) -> bool:
        unread = self.backlog().unread
        while len(self._sizes) > unread:
            self._events_in_sizes -= self._sizes.popleft()
        events = unread * (self._events_in_sizes / len(self._sizes) if self._sizes else count)
        # At a stop our own reading has ended, so what still drains could wait in vain.
        leeway = DEFAULT_SIZE if self.link.is_internal and self.stage.is_stopping() else 0
        return not unread or events + count <= self.link.size + leeway


class Receiver(InputModule):
    """It goes before a broker's input module among the bases."""

    is_route_end = True

    def __init__(self, actor_config: ActorConfig, link: Link, **arguments: Any) -> None:
        super().__init__(actor_config, **arguments)
        self.link = link
        self.is_finite = self.is_internal = link.is_internal
        self._unsettled = 0

    def backlog(self) -> Backlog:
        raise NotImplementedError

    @property
    def has_too_many_events(self) -> bool:
        return self._unsettled >= MAX_UNSETTLED

    def decode_messages(self, messages: Iterable[tuple[bytes, Note]], receipt: Receipt) -> tuple[Batch, list[Reject]]:
        return Batch.of([message for message, _ in messages], receipt), []

    def receive(self, port: Output, batch: Batch, rejects: Sequence[Reject] = (), source: str = "") -> None:
        receipt, rejects = batch.receipt, list(rejects)
        for message in batch.payloads:
            try:
                events = unpack_batch(message, receipt)
            except Damaged as error:
                rejects.append(Reject(0, message, f"not a batch of events: {error}", is_whole=False))
                continue
            self._unsettled += len(events)
            receipt.when_settled(partial(self._count_settled, len(events)))
            receipt.hold()
            super().receive(port, events)
        super().receive(port, batch[:0], rejects, self.link.name)

    def _count_settled(self, count: int) -> None:
        self._unsettled -= count
