"""The base class of outputs."""

from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError
from wishbone.actor.event import Event
from wishbone.actor.module import Module
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Input
from wishbone.protocol.base import Encoder
from wishbone.protocol.plain import PlainEncoder


class Members(list[Any]):
    """What a bulk event sends: one value for each member."""


class OutputModule(Module):
    """An event is delivered when `consume` returns, unless the module holds it."""

    inbox = Input("Events to deliver.")

    delivers = True

    def __init__(
        self,
        actor_config: ActorConfig,
        selection: Annotated[PerEvent[str | None], Doc("The field to send; null is the whole event.")] = "data",
        payload: Annotated[PerEvent[Any], Doc("What to send instead of the selection.")] = None,
        native_events: Annotated[bool, Doc("Send the whole event, for another router to take in.")] = False,
    ) -> None:
        super().__init__(actor_config)
        self.encoder: Encoder = actor_config.protocol or PlainEncoder()
        self._selection = self.template(selection, "selection", as_text=True)
        self._payload = None if payload is None else self.template(payload, "payload")
        self._sends_native = native_events
        if self._selection.is_constant:
            try:
                parse_path(selection)
            except FieldError as error:
                raise ArgumentError(str(error), "selection") from None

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
        """Return one event as the protocol writes it, without a final newline."""
        [batch] = Batch.gather([event.freeze()])
        return self.encode_value(self.values(batch)[0])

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
