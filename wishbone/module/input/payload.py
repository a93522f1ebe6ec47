"""The base class of inputs whose payload comes from the configuration."""

from collections.abc import Callable
from typing import Any

from wishbone.actor.batch import Batch, Failures
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import describe
from wishbone.actor.receipt import Receipt
from wishbone.actor.values import MISSING
from wishbone.module.decoding import as_bytes
from wishbone.module.input.base import InputModule
from wishbone.protocol.base import Reject


class PayloadInput(InputModule):
    def __init__(self, actor_config: ActorConfig, payload: Any, **common: Any) -> None:
        super().__init__(actor_config, **common)
        self._payload = self.template(payload, "payload")

    def emit_payload(self, count: int = 1, on_settled: Callable[[], object] | None = None) -> None:
        receipt, failures = Receipt(self), Failures()
        if on_settled:
            receipt.when_settled(on_settled)
        blanks = Batch.of([None] * count, receipt)
        blanks.failures = failures
        rendered = blanks.set_each("data", self._payload.render_batch(blanks)).healthy()
        source = str(self._payload.source).encode()
        rejects = [Reject(1, source, describe(failure.error), is_whole=False) for failure in failures.values()]
        if self.config.protocol is not None:
            rendered = self._decoded(rendered, rejects)
        self.emit_batch(Batch(rendered.payloads, rendered.rows, rendered.envelope), rejects)

    def _decoded(self, batch: Batch, rejects: list[Reject]) -> Batch:
        payloads = []
        for message in batch.payloads:
            if isinstance(message, str | bytes):
                decoded = self.decoder.decode_message(as_bytes(message))
                payloads += decoded.payloads
                rejects += decoded.rejects
            elif message is not MISSING:
                payloads.append(message)
        return Batch.of(payloads, batch.receipt)
