"""A connection to an MQTT broker: paho's client, driven by gevent's loop."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Annotated, Any

import gevent
from gevent.event import Event as Signal

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import Retry
from wishbone.transport.extras import require
from wishbone.transport.tls import client_context
from wishbone.transport.urls import parse_url

Url = Annotated[str, Doc("`mqtt://user:password@host:port`, or `mqtts://`.")]

_READ, _WRITE = 1, 2
_PACKETS_PER_ROUND = 500


class HungUp(Retry):
    """The connection ended. That is also a broker's only way to refuse a message."""


class Session:
    """Only one greenlet may use it, but anything may call `wake`."""

    def __init__(self, url: str, ca_file: str | None, timeout: float, keepalive: float) -> None:
        self._paho = require("paho.mqtt.client", "mqtt")
        self.address = parse_url(url, "mqtt", 1883, 8883, ca_file)
        self.timeout = timeout
        self.keepalive = max(int(keepalive), 1)
        self._tls = client_context(ca_file) if self.address.is_tls else None
        self._woken = Signal()
        self.wake = self._woken.set
        self.client: Any = None
        # Callbacks count here, so that `pump` knows whether a read gave a packet.
        self.packets = 0

    def connect(self, client_id: str, *, is_clean: bool, **callbacks: Callable[..., None]) -> None:
        """Start with a new client each time, so that it sends nothing of its own accord."""
        self.drop()
        paho, answers = self._paho, []
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session=is_clean, manual_ack=True)
        client.connect_timeout = self.timeout
        client.max_inflight_messages_set(0)
        client.on_connect = lambda _client, _data, _flags, code, _properties: answers.append(code)
        for name, callback in callbacks.items():
            setattr(client, name, callback)
        if self.address.username:
            client.username_pw_set(self.address.username, self.address.password)
        if self._tls:
            client.tls_set_context(self._tls)
        self.client = client
        try:
            with gevent.Timeout(self.timeout, TimeoutError("timed out")):
                client.connect(self.address.host, self.address.port, self.keepalive)
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.pump_until(lambda: bool(answers))
        except OSError as error:
            raise self.broken(error.strerror or str(error)) from None
        finally:
            if answers and answers[0].is_failure:
                raise self.broken(f"the broker refused us: {answers[0]}") from None

    def pump_until(self, condition: Callable[[], bool]) -> None:
        with gevent.Timeout(self.timeout, False):
            while not condition():
                self.pump(1)
            return
        raise self.broken("no answer in time")

    def pump(self, seconds: float) -> None:
        """Wait at most so long for the socket or `wake`; then read, write and keep the connection alive."""
        client = self.client
        if (connection := client.socket()) is None:
            raise self.broken("the connection was lost", HungUp)
        if seconds and not (self._tls and connection.pending()):
            with closing(
                gevent.get_hub().loop.io(connection.fileno(), _READ | _WRITE * client.want_write())
            ) as watcher:
                watcher.start(self.wake)
                self._woken.wait(seconds)
        self._woken.clear()
        most, seen, code = self.packets + _PACKETS_PER_ROUND, -1, 0
        while not code and seen < self.packets < most:
            seen, code = self.packets, client.loop_read()
        if code := code or client.loop_write() or client.loop_misc():
            raise self.broken(self._paho.error_string(code).rstrip(".").lower(), HungUp)

    def broken(self, reason: str, kind: type[Retry] = Retry) -> Retry:
        self.drop()
        return kind(f"{self.address}: {reason}")

    def drop(self) -> None:
        client, self.client = self.client, None
        if client and client.socket():
            with suppress(OSError):
                client.socket().close()

    def close(self) -> None:
        if self.client:
            self.client.disconnect()
        self.drop()
