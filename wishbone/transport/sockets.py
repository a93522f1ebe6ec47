"""Outgoing connections that are opened when needed, and thrown away after any error."""

import errno
from typing import Any

import gevent
from gevent import select, socket, ssl

from wishbone.actor.errors import Retry, Undeliverable

# A host and port, or the path of a local socket.
Destination = tuple[str, int] | str


class Link:
    def __init__(
        self, destination: Destination, *, is_stream: bool, timeout: float, tls: ssl.SSLContext | None = None
    ) -> None:
        self._destination = destination
        self._is_stream = is_stream
        self._timeout = timeout
        self._tls = tls
        self._socket: Any = None

    def send(self, data: bytes, first: bytes = b"") -> None:
        """Send all of a stream's data, or one datagram. A new connection gets `first` before it."""
        try:
            with gevent.Timeout(self._timeout, TimeoutError("timed out")):
                if self._socket is not None and self._is_stream and self._was_closed():
                    self.close()
                if self._socket is None:
                    self._socket, data = self._connect(), first + data
                (self._socket.sendall if self._is_stream else self._socket.send)(data)
        except OSError as error:
            if error.errno == errno.EMSGSIZE:
                raise Undeliverable(f"{len(data):,} bytes are too many for a datagram") from None
            self.close()
            raise Retry(f"{self}: {error.strerror or error}") from None

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _connect(self) -> Any:
        if isinstance(self._destination, str):
            family, address = socket.AF_UNIX, self._destination
        elif self._is_stream:
            connection = socket.create_connection(self._destination)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._tls.wrap_socket(connection, server_hostname=self._destination[0]) if self._tls else connection
        else:
            # `localhost` has both kinds of address, and nothing would tell us that we picked the wrong one.
            family, *_, address = min(socket.getaddrinfo(*self._destination, type=socket.SOCK_DGRAM))  # type: ignore[assignment]
        datagrams = socket.socket(family, socket.SOCK_DGRAM)
        try:
            datagrams.connect(address)
        except OSError:
            datagrams.close()
            raise
        return datagrams

    def _was_closed(self) -> bool:
        """Look before writing, since the first write to a closed connection seems to work."""
        self._socket.settimeout(0)
        try:
            while select.select([self._socket], [], [], 0)[0]:
                if not self._socket.recv(65536):
                    return True
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
        except OSError:
            return True
        self._socket.settimeout(None)
        return False

    def __str__(self) -> str:
        return self._destination if isinstance(self._destination, str) else "{}:{}".format(*self._destination)
