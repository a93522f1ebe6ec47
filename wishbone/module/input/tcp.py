import socket
from contextlib import suppress
from typing import Annotated, Any

from gevent import GreenletExit
from gevent.event import Event as Signal
from gevent.pool import Pool
from gevent.server import StreamServer

from wishbone.actor.arguments import Doc, Period, Positive
from wishbone.actor.config import ActorConfig
from wishbone.module.input.base import InputModule
from wishbone.module.input.pipe import read_stream
from wishbone.protocol.base import CHUNK_BYTES
from wishbone.transport.listeners import ListenAddress, ListenPort, listen
from wishbone.transport.tls import SslCert, SslKey, server_context

# About as much as a socket's buffer can hold.
_LAST_READS = 32


class Tcp(InputModule):
    """Receive a stream on each TCP connection, one event a line.

    `tmp.<module>` has `peer` and `peer_port`. While the queues are full, senders are made to wait. TCP
    cannot confirm, so a crash loses what was received and not yet delivered.

    ```yaml
    module: input.tcp
    protocol: syslog
    arguments: {port: "${PORT}"}
    ```
    """

    may_lose = "TCP cannot confirm, so a crash costs what is under way"
    default_protocol = "plain"
    divides_work_by = "source"

    def __init__(
        self,
        actor_config: ActorConfig,
        port: ListenPort,
        address: ListenAddress = "127.0.0.1",
        ssl_cert: SslCert = None,
        ssl_key: SslKey = None,
        timeout: Annotated[Period, Doc("Close a connection that has been silent for so long.")] = 3600,
        max_connections: Annotated[Positive, Doc("Further ones wait to be accepted.")] = 1000,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._address = address, port
        self._certificate = ssl_cert, ssl_key
        self._timeout = timeout
        self._connections = Pool(max_connections)

    def start(self) -> None:
        self._tls = server_context(*self._certificate)
        listener = listen(self, self._address[0] or "::", self._address[1], socket.SOCK_STREAM)
        self._server = StreamServer(listener, self._serve, spawn=self._connections)
        self.log.info(f"Listening on tcp://{self._address[0]}:{self._server.server_port}")

    def run(self) -> None:
        self._server.start()
        try:
            Signal().wait()
        finally:
            self.stop()

    def stop(self) -> None:
        self._server.close()
        self._connections.kill()

    def _serve(self, client: Any, peer: tuple[Any, ...]) -> None:
        self.actor.enter()
        client.settimeout(self._timeout)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self._tls:
            client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)

        def read_what_has_come() -> bytes:
            client.settimeout(0)
            chunks: list[bytes] = []
            with suppress(OSError):
                while len(chunks) < _LAST_READS and (chunk := client.recv(CHUNK_BYTES)):
                    chunks.append(chunk)
            return b"".join(chunks)

        note = {"peer": peer[0], "peer_port": peer[1]}
        try:
            with client:
                read_stream(self, lambda: client.recv(CHUNK_BYTES), peer[0], note, read_what_has_come)
        except OSError as error:
            self.log.warning(f"The connection from {peer[0]} ended: {error.strerror or error}")
        except GreenletExit:
            pass
