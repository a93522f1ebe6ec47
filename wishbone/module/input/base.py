"""The base class of inputs."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar

from wishbone.actor.arguments import Doc, FieldPath
from wishbone.actor.batch import Batch, Failure
from wishbone.actor.config import ActorConfig
from wishbone.actor.envelope import check_target
from wishbone.actor.errors import ArgumentError, FieldError, WishboneError
from wishbone.actor.event import Event
from wishbone.actor.failing import report_failed
from wishbone.actor.module import Module
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Input, Output
from wishbone.actor.receipt import Receipt
from wishbone.protocol.base import Decoder, Reject


class DecodeError(WishboneError):
    """Input that the protocol could not read."""


class InputModule(Module):
    """Write `run`, and call `emit` from it. The input has ended when `run` returns.

    To stop an input, the router raises GreenletExit where `run` waits.
    """

    outbox = Output("The events brought in.")
    undecoded = Input("Input that failed to decode, to be tried again.", name="_undecoded")

    # The decoder to use when the file names none.
    default_protocol: ClassVar[str | None] = None
    # Whether this is a job's input, which ends, rather than a service's.
    is_finite = False

    def __init__(
        self,
        actor_config: ActorConfig,
        destination: Annotated[FieldPath, Doc("The field that gets the payload.")] = "data",
    ) -> None:
        super().__init__(actor_config)
        try:
            check_target(parse_path(destination))
        except FieldError as error:
            raise ArgumentError(str(error), "destination") from None
        self._destination = destination
        self.decoder: Decoder = actor_config.protocol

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
        self.receive(self.outbox, batch, rejects, source)
        self.actor.wait_for_room()
        # Let the next modules work on this batch while it is in the cache.
        self.actor.give_way()

    def receive(self, port: Output, batch: Batch, rejects: Sequence[Reject] = (), source: str = "") -> None:
        """As `emit_batch`, to any queue and without waiting."""
        with self.actor.turn:
            self.actor.turn.receive(len(batch) + len(rejects), batch.receipt)
            if rejects:
                self._reject(rejects, batch, source or self.name)
            if self._destination != "data":
                batch = batch.set("data", None).set_each(self._destination, batch.payloads)
            port.send_batch(batch)

    def _reject(self, rejects: Sequence[Reject], beside: Batch, source: str) -> None:
        batch = Batch.of([_readable(reject.raw) for reject in rejects], beside.receipt)
        note = beside.envelope.fields.get("tmp", {}).get(self.name, {})
        notes = [note | {"line": reject.number, "is_whole": reject.is_whole} for reject in rejects]
        errors = [DecodeError(f"{source}{f':{one.number}' if one.number else ''}: {one.reason}") for one in rejects]
        report_failed(self.undecoded, batch.set_each(f"tmp.{self.name}", notes), list(map(Failure, errors)))

    def on__undecoded(self, event: Event) -> None:
        if not event.get(f"tmp.{self.name}.is_whole", True):
            raise DecodeError("only a part of this input was kept, so it cannot be decoded")
        decoded = self.decoder.decode_message(as_bytes(event.data))
        if decoded.rejects:
            raise DecodeError(decoded.rejects[0].reason)
        for payload in decoded.payloads:
            recovered = event.derive(None)
            recovered.set(self._destination, payload)
            self.outbox.send(recovered)


def as_bytes(message: str | bytes) -> bytes:
    return message.encode() if isinstance(message, str) else message


def _readable(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
