"""The named ends of queues, which a module declares as class attributes."""

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from wishbone.actor.batch import Batch
from wishbone.actor.event import Event, Record

if TYPE_CHECKING:
    from wishbone.actor.module import Module
    from wishbone.actor.queue import Queue


class Port:
    module: "Module"
    queues: list["Queue"]
    # Each sees every batch that is sent or taken here. It must not wait, raise or change anything.
    observers: list[Callable[[Batch], object]]

    def __init__(self, doc: str, *, name: str = "") -> None:
        self.doc = doc
        self.name = name

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.name = self.name or attribute

    def bind(self, module: "Module") -> Self:
        """Return one module's own copy of this declaration."""
        port = copy(self)
        port.module = module
        port.queues = []
        port.observers = []
        return port

    @property
    def is_routed(self) -> bool:
        return bool(self.queues)

    @property
    def is_wanted(self) -> bool:
        return bool(self.queues or self.observers)

    @property
    def is_telemetry(self) -> bool:
        return isinstance(self, Output) and self.name in ("_logs", "_metrics")

    def __str__(self) -> str:
        return f"{self.module.name}.{self.name}"


class Input(Port):
    """A queue that the module reads: with its method `on_<name>` if it has one, else `consume`.

    One that `steers` the module is served first, even while an outbox is full.
    """

    def __init__(self, doc: str, *, name: str = "", steers: bool = False) -> None:
        super().__init__(doc, name=name)
        self.steers = steers


class Output(Port):
    """A queue that the module writes."""

    def __init__(self, doc: str, *, name: str = "") -> None:
        super().__init__(doc, name=name)
        self.unrouted_total = 0
        self._pending: list[Record] = []
        # `send` has one check to make: at the first event, and again when a pile is due to move.
        self._attend_at = 1

    def bind(self, module: "Module") -> Self:
        port = super().bind(module)
        port._pending = []
        return port

    def send(self, event: Event) -> None:
        """Send the event as it is now."""
        pending = self._pending
        pending.append(event._record if event._touched is None else event.freeze())
        if len(pending) >= self._attend_at:
            self._attend()

    def send_batch(self, batch: Batch) -> None:
        """Send the batch's healthy events."""
        if self._pending:
            self.flush()
        self._deliver(batch.healthy())

    def flush(self) -> None:
        records, self._pending, self._attend_at = self._pending, [], 1
        for batch in Batch.gather(records):
            self._deliver(batch)

    def _attend(self) -> None:
        actor, pile = self.module.actor, self.module.stage.queue_size
        if len(self._pending) < pile:
            self._attend_at = pile
            actor.flush_soon(self)
        else:
            self.flush()
            actor.wait_for_room()

    def _deliver(self, batch: Batch) -> None:
        count, receipt = len(batch), batch.receipt
        if not count:
            return
        for observe in self.observers:
            observe(batch)
        turn = self.module.actor.turn
        turn.send(count, receipt, are_copies=self.name in ("_success", "_failed"))
        if len(self.queues) == 1:
            self.queues[0].put(batch)
        elif self.queues:
            turn.send(count * (len(self.queues) - 1), receipt, are_copies=True)
            for queue in self.queues:
                queue.put(batch.clone())
        else:
            self.unrouted_total += count
            if receipt.counted:
                turn.books.dropped[f"unrouted at {self}"] += count


P = TypeVar("P", bound=Port)


class PortGroup(dict[str, P], Generic[P]):
    """The queues that exist because the routing table names them, in its order."""

    kind: type[P]

    def __init__(self, doc: str) -> None:
        self.doc = doc


class Inputs(PortGroup[Input]):
    kind = Input


class Outputs(PortGroup[Output]):
    kind = Output
