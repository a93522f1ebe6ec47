"""Listens, and keeps slow or many clients from costing the others anything."""

import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import gevent
from gevent import ssl
from gevent.server import StreamServer

from wishbone.actor.clock import Cancel
from wishbone.actor.module import Module
from wishbone.transport.http_connection import Connection, Refusal, Request
from wishbone.transport.listeners import listen

MAX_CONNECTIONS = 1000
# Bodies on their way in may take up so many times the largest one.
_BODIES_IN_MEMORY = 16


class Server:
    """`admit` sees a request's head, and `accept` the whole of it and gives the answer; either may raise Refusal."""

    def __init__(
        self,
        module: Module,
        admit: Callable[[Request], Any],
        accept: Callable[[Request], bytes],
        *,
        timeout: float,
        max_bytes: int,
    ) -> None:
        self.admit = admit
        self.accept = accept
        self.timeout = timeout
        self.now = module.clock.monotonic
        self.share_loop = module.actor.share_loop
        self.buffered = 0
        self.max_connections, self.shares_port = MAX_CONNECTIONS, False
        self.bad_body_status, self.large_body_status = HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        self.is_tls = self.is_closing = False
        self._module = module
        self._max_bytes = max_bytes
        self._connections: dict[Connection, gevent.Greenlet[..., None]] = {}
        self._cancel_sweep: Cancel | None = None

    def listen(self, address: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._tls, self.is_tls = tls, tls is not None
        listener = listen(self._module, address, port, socket.SOCK_STREAM, is_shared=self.shares_port, only_six=True)
        self._listener = StreamServer(listener, self._serve)
        self._module.log.info(f"Listening on http{'s' if tls else ''}://{address}:{self._listener.server_port}")

    def start(self) -> None:
        self._listener.start()

    def close(self) -> None:
        """Stop listening, and finish the requests that have arrived whole."""
        self.is_closing = True
        self._listener.close()
        gevent.killall(
            [greenlet for one, greenlet in self._connections.items() if one.deadline is not None], block=False
        )
        gevent.joinall(list(self._connections.values()))

    def abandon(self) -> None:
        self._listener.close()
        gevent.killall(list(self._connections.values()))
        if self._cancel_sweep:
            self._cancel_sweep()

    def check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise Refusal(self.large_body_status, f"the body passes the limit of {self._max_bytes:,} bytes")
        if self.buffered > _BODIES_IN_MEMORY * self._max_bytes:
            # Those who have kept the most for the longest make room, so that a small request always gets through.
            reading = [one for one in self._connections if one.deadline is not None and one.buffered > size]
            if not reading:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "too many large requests at once", retry_after=1)
            self._expire(max(reading, key=lambda one: one.buffered))

    def on_refusal(self, refusal: Refusal, peer: str) -> None:
        self._module.stage.books.refused[f"with {refusal.status.value} at {self._module.name}"] += 1
        self._module.log.warning(f"Refused a request from {peer} with {refusal.status.value}: {refusal}")

    def _serve(self, client: Any, address: tuple[Any, ...]) -> None:
        if len(self._connections) >= self.max_connections and not self._make_room():
            return
        connection = None
        try:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                # The handshake is then part of the first read, and under its deadline.
                client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
            connection = Connection(self, client, address[0])
            self._connections[connection] = gevent.getcurrent()  # type: ignore[assignment]
            self._schedule_sweep()
            self._module.actor.enter()
            connection.serve()
        except (OSError, Refusal) as error:
            self._module.log.debug(f"The connection from {address[0]} ended: {error!r}")
        finally:
            if connection:
                self.buffered -= connection.buffered
                del self._connections[connection]
            with suppress(OSError):
                client.close()

    def _make_room(self) -> bool:
        """End the oldest connection that we are waiting for."""
        oldest = next((one for one in self._connections if one.deadline is not None), None)
        if oldest:
            self._expire(oldest)
        return oldest is not None

    def _expire(self, connection: Connection) -> None:
        def throw() -> None:
            # It may have moved on while this call was due.
            if connection in self._connections and connection.deadline == 0:
                self._connections[connection].throw(connection.timeout_error())

        connection.deadline = 0
        gevent.get_hub().loop.run_callback(throw)

    def _schedule_sweep(self) -> None:
        # One timer for all connections is cheaper than one for each read.
        if self._connections and not self._cancel_sweep:
            self._cancel_sweep = self._module.clock.call_later(min(self.timeout / 4, 1), self._sweep)

    def _sweep(self) -> None:
        self._cancel_sweep, now = None, self.now()
        for connection in self._connections:
            if connection.deadline is not None and connection.deadline <= now:
                self._expire(connection)
        self._schedule_sweep()
