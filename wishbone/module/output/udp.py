from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Port
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.module.output.base import OutputModule
from wishbone.transport.sockets import Link

_TIMEOUT = 10


class Udp(OutputModule):
    """Send each event as a datagram. UDP cannot confirm, so it is delivered when the kernel has it.

    ```yaml
    module: output.udp
    arguments: {port: "${PORT}", payload: "requests.{{ data.status }}:1|c"}
    ```
    """

    may_lose = "its receiver cannot confirm"

    def __init__(
        self,
        actor_config: ActorConfig,
        port: Annotated[Port, Doc("The receiver's port.")],
        address: Annotated[str, Doc("Its host.")] = "127.0.0.1",
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._link = Link((address, port), is_stream=False, timeout=_TIMEOUT)

    def consume_batch(self, batch: Batch) -> None:
        self.send_in_order(batch, self._link.send, self.encode_messages(batch))

    def stop(self) -> None:
        self._link.close()
