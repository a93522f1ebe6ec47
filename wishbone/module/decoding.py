"""The base class of modules that make events of bytes."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath
from wishbone.actor.batch import Batch, Failure
from wishbone.actor.config import ActorConfig
from wishbone.actor.envelope import check_native, check_target
from wishbone.actor.errors import ArgumentError, FieldError, WishboneError
from wishbone.actor.event import Event
from wishbone.actor.failing import report_failed
from wishbone.actor.module import Module
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Input, Output
from wishbone.actor.receipt import Receipt
from wishbone.protocol.base import Decoder, Reject
from wishbone.protocol.dummy import DummyDecoder, readable

Note = dict[str, Any]


class DecodeError(WishboneError):
    """Input that the protocol could not read."""


class DecodingModule(Module):
    outbox = Output("The events brought in.")
    undecoded = Input("Input that failed to decode, to be tried again.", name="_undecoded")

    protocol_kind = "decode"

    def __init__(
        self,
        actor_config: ActorConfig,
        destination: Annotated[FieldPath, Doc("The field that gets the payload.")] = "data",
        native_events: Annotated[bool, Doc("Take each item for a whole event, as another router sends them.")] = False,
    ) -> None:
        super().__init__(actor_config)
        try:
            check_target(parse_path(destination))
        except FieldError as error:
            raise ArgumentError(str(error), "destination") from None
        self._destination = destination
        self.takes_native = native_events
        self.decoder: Decoder = actor_config.protocol or DummyDecoder()

    def decode_messages(self, messages: Iterable[tuple[bytes, Note]], receipt: Receipt) -> tuple[Batch, list[Reject]]:
        """Make one batch of messages, each with its note for `tmp.<module>`."""
        messages, parts_of, name = list(messages), self.decoder.message_parts, self.name
        if payloads := self.decoder.decode_each([message for message, _ in messages]):
            own = {row: {"tmp": {name: note}} for row, (_, note) in enumerate(messages)}
            return Batch.of(payloads, receipt).with_envelope(own=own), []
        payloads = []
        fields: list[Note] = []
        rejects: list[Reject] = []
        for message, note in messages:
            for found, rejected in parts_of(message):
                payloads += found
                fields += [{"tmp": {name: note}}] * len(found)
                if rejected:
                    rejects += [reject._replace(note=note) for reject in rejected]
        return Batch.of(payloads, receipt).with_envelope(own=dict(enumerate(fields))), rejects

    def pass_on(self, port: Output, batch: Batch, rejects: Sequence[Reject], source: str) -> None:
        """Send freshly decoded events and fail the rejects, during a turn."""
        if rejects:
            self._reject(rejects, batch, source)
        if self.takes_native:
            self._pass_on_native(port, batch, source)
        elif self._destination == "data":
            port.send_batch(batch)
        else:
            port.send_batch(batch.set("data", None).set_each(self._destination, batch.payloads))

    def _pass_on_native(self, port: Output, batch: Batch, source: str) -> None:
        natives, rejects = [], []
        for payload, row in zip(batch.payloads, batch.rows, strict=True):
            note = batch.envelope.fields_of(row).get("tmp", {})
            try:
                check_native(payload)
                natives.append(payload | {"timestamp": batch.envelope.timestamp, "tmp": payload["tmp"] | note})
            except FieldError as error:
                rejects.append(Reject(0, payload, str(error), is_whole=False, note=note.get(self.name)))
        if rejects:
            self._reject(rejects, batch, source)
        for part in Batch.of_natives(natives, batch.receipt):
            port.send_batch(part)

    def _reject(self, rejects: Sequence[Reject], beside: Batch, source: str) -> None:
        batch = Batch.of(
            [readable(one.raw) if isinstance(one.raw, bytes) else one.raw for one in rejects], beside.receipt
        )
        shared = beside.envelope.fields.get("tmp", {}).get(self.name, {})
        notes = [(one.note or shared) | {"line": one.number, "is_whole": one.is_whole} for one in rejects]
        errors = [DecodeError(f"{source}{f':{one.number}' if one.number else ''}: {one.reason}") for one in rejects]
        report_failed(self.undecoded, batch.set_each(f"tmp.{self.name}", notes), list(map(Failure, errors)))

    def on__undecoded(self, event: Event) -> None:
        if not event.get(f"tmp.{self.name}.is_whole", True):
            raise DecodeError("only a part of this input was kept, so it cannot be decoded")
        payloads, rejects = self.decoder.decode_message(as_bytes(event.data))
        if rejects:
            raise DecodeError(rejects[0].reason)
        for payload in payloads:
            recovered = Event.from_native(payload) if self.takes_native else event.derive(None)
            if not self.takes_native:
                recovered.set(self._destination, payload)
            self.outbox.send(recovered)


def as_bytes(message: str | bytes) -> bytes:
    return message.encode() if isinstance(message, str) else message
