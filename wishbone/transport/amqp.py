"""Connections to an AMQP 0-9-1 broker, through py-amqp."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import gevent

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import Retry
from wishbone.transport.amqp_frames import lenient_frame_handler
from wishbone.transport.extras import require
from wishbone.transport.tls import client_context
from wishbone.transport.urls import parse_url

Url = Annotated[str, Doc("`amqp://user:password@host:port/vhost`, or `amqps://`.")]

_GOODBYE_SECONDS = 2


class Topology(NamedTuple):
    """What to declare on connecting. The mappings are the keywords of py-amqp's declare methods."""

    exchange: str
    exchange_options: dict[str, Any] | None
    queue: str | None
    queue_options: dict[str, Any] | None
    routing_keys: list[str]

    @classmethod
    def durable(
        cls, exchange: str, kind: str, queue: str | None, arguments: dict[str, Any], keys: list[str], *, declare: bool
    ) -> Self:
        if not declare:
            return cls(exchange, None, queue, None, keys)
        lasting = {"durable": True, "auto_delete": False}
        return cls(exchange, lasting | {"type": kind}, queue, lasting | {"arguments": arguments}, keys)


class Broker:
    def __init__(self, url: str, ca_file: str | None, timeout: float, heartbeat: float, topology: Topology) -> None:
        self.library = require("amqp", "amqp")
        self.address = parse_url(url, "amqp", 5672, 5671, ca_file)
        self.timeout = timeout
        self.topology = topology
        self._heartbeat = heartbeat
        self._tls = client_context(ca_file) if self.address.is_tls else None
        self.connection: Any = None
        self.channel: Any = None

    @contextmanager
    def guard(self, *, has_deadline: bool = True) -> Iterator[None]:
        """Turn whatever goes wrong into Retry. The connection is in an unknown state then, so drop it."""
        try:
            with gevent.Timeout(self.timeout if has_deadline else None, TimeoutError("timed out")):
                yield
        except (OSError, self.library.AMQPError) as error:
            raise Retry(f"{self.address}: {getattr(error, 'strerror', None) or error}") from None

    def connect(self) -> None:
        address, topology = self.address, self.topology
        connection = self.connection = self.library.Connection(
            f"[{address.host}]:{address.port}" if ":" in address.host else str(address),
            userid=address.username or "guest",
            password=address.password or "guest",
            virtual_host=address.path or "/",
            ssl=bool(self._tls),
            heartbeat=int(self._heartbeat),
            connect_timeout=self.timeout,
            frame_handler=partial(lenient_frame_handler, self.library),
        )
        if self._tls:
            connection.Transport = self._secure_transport
        connection.connect()
        channel = connection.channel()
        if topology.exchange and topology.exchange_options is not None:
            channel.exchange_declare(topology.exchange, **topology.exchange_options)
        if topology.queue and topology.queue_options is not None:
            channel.queue_declare(topology.queue, **topology.queue_options)
        for key in topology.routing_keys if topology.queue and topology.exchange else ():
            channel.queue_bind(topology.queue, topology.exchange, key)
        self.channel = channel

    def _secure_transport(self, host: str, connect_timeout: float, _: object, *limits: Any, **options: Any) -> Any:
        """Use our own context, since py-amqp's default checks no certificate."""
        transport = self.library.transport.SSLTransport(host, connect_timeout, **options)
        assert self._tls
        transport._wrap_socket = lambda raw, **_: self._tls.wrap_socket(raw, server_hostname=self.address.host)
        return transport

    def drop(self) -> None:
        connection, self.connection, self.channel = self.connection, None, None
        if connection:
            with suppress(OSError):
                connection.collect()

    def close(self) -> None:
        """Say goodbye, so that the broker has surely read our last acknowledgements."""
        if self.channel:
            with suppress(OSError, self.library.AMQPError), gevent.Timeout(_GOODBYE_SECONDS, False):
                self.connection.close()
        self.drop()
