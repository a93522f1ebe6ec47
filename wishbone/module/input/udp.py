from contextlib import suppress
from typing import Any

from gevent import socket

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.protocol.base import Reject
from wishbone.transport.listeners import ListenAddress, ListenPort, listen

_LARGEST_DATAGRAM = 65535
_BUFFER_BYTES = 8 * 1024 * 1024
_DATAGRAMS_PER_BATCH, _LAST_DATAGRAMS = 500, 50_000


class Udp(InputModule):
    """Receive datagrams, one event each. Text loses one final newline.

    `tmp.<module>` has `peer` and `peer_port`. UDP cannot confirm or wait: while the queues are full the
    kernel drops datagrams, unless the route has `overflow: disk`.

    ```yaml
    module: input.udp
    protocol: syslog
    arguments: {port: "${PORT}"}
    ```
    """

    may_lose = "UDP cannot confirm, or make its sender wait"
    default_protocol = "plain"
    divides_work_by = "source"

    def __init__(
        self,
        actor_config: ActorConfig,
        port: ListenPort,
        address: ListenAddress = "127.0.0.1",
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._address = address, port
        self._is_text = hasattr(self.decoder, "charset")

    def start(self) -> None:
        self._socket = listen(self, *self._address, socket.SOCK_DGRAM)
        # The system may allow less.
        with suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self.log.info(f"Listening on udp://{self._address[0]}:{self._socket.getsockname()[1]}")

    def run(self) -> None:
        try:
            while True:
                socket.wait_read(self._socket.fileno())
                self.emit_batch(*self._take(_DATAGRAMS_PER_BATCH))
        finally:
            self.receive(self.outbox, *self._take(_LAST_DATAGRAMS))

    def stop(self) -> None:
        self._socket.close()

    def _take(self, most: int) -> tuple[Batch, list[Reject]]:
        messages: list[tuple[bytes, dict[str, Any]]] = []
        with suppress(BlockingIOError):
            while len(messages) < most:
                datagram, peer = self._socket.recvfrom(_LARGEST_DATAGRAM)
                if self._is_text and datagram.endswith(b"\n"):
                    datagram = datagram[:-1].removesuffix(b"\r")
                messages.append((datagram, {"peer": peer[0], "peer_port": peer[1]}))
        return self.decode_messages(messages, Receipt(self))
