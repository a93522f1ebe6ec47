"""The system module that sends logs to syslog."""

from contextlib import suppress
from typing import Any

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import WishboneError
from wishbone.module.output.syslog import Syslog


class LogsToSyslog(Syslog):
    def __init__(self, actor_config: ActorConfig, address: str) -> None:
        super().__init__(actor_config, facility="daemon", address=address or None)

    def consume_batch(self, batch: Batch) -> None:
        for record in batch.payloads:
            # With syslog gone, there is nowhere left to say so.
            with suppress(WishboneError):
                self.write_now(record)

    def write_now(self, record: dict[str, Any]) -> None:
        text = f"module({record['module']}): {record['message']}".encode(errors="backslashreplace")
        self._link.send(self._message(record["level"], record["identification"], record["time"], text))
