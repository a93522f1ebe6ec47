"""The base class of inputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

from gevent.event import Event as Signal

from wishbone.actor.backoff import delay_before
from wishbone.actor.batch import Batch
from wishbone.actor.errors import ArgumentError, describe
from wishbone.actor.ports import Output
from wishbone.actor.receipt import Receipt
from wishbone.module.decoding import DecodingModule
from wishbone.protocol.base import Reject

T = TypeVar("T")

# A connection that lasted so long counts as having worked, and the pauses start short again.
_STEADY_SECONDS = 10
_LONGEST_PAUSE = 5


class InputModule(DecodingModule):
    """Write `run`, and call `emit` from it. The input has ended when `run` returns.

    To stop an input, the router raises GreenletExit where `run` waits.
    """

    # Whether this is a job's input, which ends, rather than a service's.
    is_finite = False
    # What each of its replicas gets some of: files and connections, or single events. Otherwise it runs once.
    divides_work_by: Literal["source", "event"] | None = None
    # Whether it is the receiving end of a route with `via`.
    is_route_end = False
    # Whether it only takes back what this host gave to a broker, and so ends when the other inputs have.
    is_internal = False
    # While a reload changes what lies downstream, new events wait for this.
    held_until: Signal | None = None

    def run(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def progress(self) -> tuple[int, int] | None:
        """Return the bytes read and the bytes in all, if the input knows its end."""
        return None

    def emit(
        self,
        payloads: Sequence[Any],
        rejects: Sequence[Reject] = (),
        *,
        source: str = "",
        note: dict[str, Any] | None = None,
        on_settled: Callable[[], object] | None = None,
    ) -> None:
        """Send one event for each payload, fail each reject, and then wait for room.

        The payloads must be left alone afterwards. `source` names their origin in errors, and
        `note` goes to `tmp.<module>`. `on_settled` is called once all that came of them is safe.
        """
        receipt = Receipt(self)
        if on_settled:
            receipt.when_settled(on_settled)
        batch = Batch.of(payloads, receipt, {"tmp": {self.name: note}} if note else None)
        self.emit_batch(batch, rejects, source=source)

    def emit_batch(self, batch: Batch, rejects: Sequence[Reject] = (), *, source: str = "") -> None:
        """As `emit`, for events made already. It releases the first share of their receipt."""
        try:
            self.wait_for_reload()
        finally:
            self.receive(self.outbox, batch, rejects, source)
        self.actor.wait_for_room()
        # Let the next modules work on this batch while it is in the cache.
        self.actor.give_way()

    def wait_for_reload(self) -> None:
        """Call it before `receive`, so that new events take the new routes."""
        while self.held_until:
            self.held_until.wait()

    def receive(self, port: Output, batch: Batch, rejects: Sequence[Reject] = (), source: str = "") -> None:
        """As `emit_batch`, to any queue and without waiting."""
        with self.actor.turn:
            self.actor.turn.receive(len(batch) + len(rejects), batch.receipt)
            self.pass_on(port, batch, rejects, source or self.name)

    def check_journaled_routes(self, ports: Iterable[Output]) -> None:
        """For an input that confirms to its sender once the journal has the events."""
        for queue in (queue for port in ports for queue in port.queues if queue.overflow == "drop"):
            raise ArgumentError(f"{queue.name} cannot drop events that were confirmed; let a later route overflow")

    def keep_trying(self, attempt: Callable[[], T], passing: tuple[type[Exception], ...]) -> T:
        """Call a function until it returns, pausing after each passing fault."""
        retry = 0
        while True:
            started = self.clock.monotonic()
            try:
                return attempt()
            except passing as error:
                self.log.warning(f"Will try again: {describe(error)}")
                retry = 1 if self.clock.monotonic() - started > _STEADY_SECONDS else retry + 1
                self.clock.sleep(
                    max(min(delay_before(retry), _LONGEST_PAUSE), delay_before(1, getattr(error, "after", 0)))
                )
