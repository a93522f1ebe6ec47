"""The base class of outputs."""

import os
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from wishbone.actor.arguments import Doc, PerEvent, Positive
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, Retry, Undeliverable
from wishbone.actor.event import Event
from wishbone.actor.module import Module
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Input
from wishbone.actor.retries import UNTRIED
from wishbone.protocol.base import Encoder
from wishbone.protocol.plain import PlainEncoder


class Members(list[Any]):
    """What a bulk event sends: one value for each member."""


class OutputModule(Module):
    """An event is delivered when `consume` returns, unless the module holds it."""

    inbox = Input("Events to deliver.")

    delivers = True
    protocol_kind = "encode"
    # Whether `consume_batch` may run several times at once; `consume` always may.
    allows_streams: ClassVar[bool] = False

    def __init__(
        self,
        actor_config: ActorConfig,
        selection: Annotated[PerEvent[str | None], Doc("The field to send; null is the whole event.")] = "data",
        payload: Annotated[PerEvent[Any], Doc("What to send instead of the selection.")] = None,
        native_events: Annotated[bool, Doc("Send the whole event, for another router to take in.")] = False,
        parallel_streams: Annotated[
            Positive, Doc("How many requests, commands or mails may be under way at once. It gives up their order.")
        ] = 1,
    ) -> None:
        super().__init__(actor_config)
        self.encoder: Encoder = actor_config.protocol or PlainEncoder()
        if self.stage.instance.count > 1:
            self.encoder.agree_on_columns = self._agree_on_columns  # type: ignore[method-assign]
        self._selection = self.template(selection, "selection", as_text=True)
        self._payload = None if payload is None else self.template(payload, "payload")
        self._sends_native = native_events
        if parallel_streams > 1 and (self.consumes_singly or self.allows_streams):
            self.streams, self.batch_size = parallel_streams, 1
        if self._selection.is_constant:
            try:
                parse_path(selection)
            except FieldError as error:
                raise ArgumentError(str(error), "selection") from None

    def _agree_on_columns(self, proposed: list[Any]) -> list[Any]:
        stage = self.stage
        return stage.instance.agree(f"{self.name} has columns in {stage.store.fingerprint}", lambda: proposed)

    def is_first_to_begin(self, stream: str) -> bool:
        """Of the instances that share a pipe, only one may send the header."""
        return self.stage.instance.agree(f"{self.name} begins {stream}", os.getpid) == os.getpid()

    def values(self, batch: Batch) -> Column:
        """Return what to send for each event."""
        if self._sends_native:
            return batch.get(None)
        if self._payload:
            return self._payload.render_batch(batch)
        if self._selection.is_constant and not batch.has_bulk():
            return batch.require(self._selection.source)
        return batch.compute(_select, batch, self._selection.render_batch(batch))

    def encode(self, event: Event) -> bytes:
        """Return one event as a message of the protocol, without a final newline."""
        [batch] = Batch.gather([event.freeze()])
        return self.encode_message(self.values(batch)[0])

    def encode_messages(self, batch: Batch) -> Column:
        return batch.compute(self.encode_message, self.values(batch))

    def encode_message(self, value: Any) -> bytes:
        record = self.encode_value(value)
        return self.encoder.header() + record

    def send_in_order(self, batch: Batch, send: Callable[[Any], object], messages: Column) -> None:
        """Send each healthy event's message. After a passing fault, the rest wait their turn."""
        sendable = batch.set_each("data", messages).healthy()
        for position, message in enumerate(sendable.payloads):
            try:
                send(message)
            except Undeliverable as error:
                sendable.fail(position, error)
            except Retry as error:
                sendable.fail(position, error)
                sendable[position + 1 :].fail_all(UNTRIED)
                return

    def encode_value(self, value: Any) -> bytes:
        if type(value) is Members:
            return self.encoder.terminator.join(map(self.encoder.encode, value))
        return self.encoder.encode(value)

    def encode_stream(self, batch: Batch) -> bytes:
        """Return the events as records in a stream. One that cannot be encoded fails alone."""
        values = self.values(batch)
        if not batch.failures and not batch.has_bulk():
            try:
                if encoded := self.encoder.encode_all(values):
                    return encoded
            except Exception:  # The slow way finds the event at fault.
                pass
        records = batch.set_each("data", batch.compute(self.encode_value, values)).healthy().payloads
        return self.encoder.terminator.join([*records, b""])


def _select(event: Event, path: str | None) -> Any:
    return Members(member.get(path) for member in event.members()) if event.bulk else event.get(path)
