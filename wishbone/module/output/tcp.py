from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Period, Port
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.module.output.base import OutputModule
from wishbone.transport.sockets import Link
from wishbone.transport.tls import client_context


class Tcp(OutputModule):
    """Send events over one TCP connection, one a line, and connect again when it breaks.

    TCP cannot confirm, so an event is delivered when the kernel has it, and what is under way when the
    receiver dies is lost.

    ```yaml
    module: output.tcp
    protocol: json
    arguments: {address: localhost, port: "${PORT}"}
    ```
    """

    may_lose = "its receiver cannot confirm"

    def __init__(
        self,
        actor_config: ActorConfig,
        port: Annotated[Port, Doc("The receiver's port.")],
        address: Annotated[str, Doc("Its host.")] = "127.0.0.1",
        ssl: Annotated[bool, Doc("Use TLS.")] = False,
        ca_file: Annotated[
            str | None, Doc("A PEM file of authorities to trust instead of the system's; it turns TLS on.")
        ] = None,
        timeout: Annotated[Period, Doc("How long connecting, or sending a batch, may take.")] = 30,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._link = Link(
            (address, port), is_stream=True, timeout=timeout, tls=client_context(ca_file) if ssl or ca_file else None
        )

    def consume_batch(self, batch: Batch) -> None:
        if records := self.encode_stream(batch):
            self._link.send(records, first=self.encoder.header())

    def stop(self) -> None:
        self._link.close()
