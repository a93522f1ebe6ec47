"""Connections to Redis, through redis-py."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import ArgumentError, Retry
from wishbone.transport.extras import require
from wishbone.transport.urls import parse_url

Url = Annotated[str, Doc("`redis://user:password@host:port/database`, or `rediss://`.")]


class Server:
    """redis-py drops a connection whose call was interrupted, so no call reads another's reply."""

    def __init__(self, url: str, ca_file: str | None, timeout: float) -> None:
        self.library = require("redis", "redis")
        self.address = address = parse_url(url, "redis", 6379, 6379, ca_file)
        if address.path and not address.path.isdecimal():
            raise ArgumentError("the url can only end in the number of a database, as in redis://host/3", "url")
        self.client: Any = self.library.Redis(
            address.host,
            address.port,
            db=int(address.path or 0),
            username=address.username or None,
            password=address.password,
            ssl=address.is_tls,
            ssl_ca_certs=ca_file,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            # Retrying is the router's job.
            retry=self.library.retry.Retry(self.library.backoff.NoBackoff(), 0),
            protocol=2,
        )

    def ensure_group(self, stream: str, group: str, first_id: str) -> None:
        """Look first, since a Redis that is out of memory refuses to create even a group that it has."""
        try:
            self.client.xpending(stream, group)
        except self.library.ResponseError:
            try:
                self.client.xgroup_create(stream, group, first_id, mkstream=True)
            except self.library.ResponseError as error:
                if "BUSYGROUP" not in str(error):
                    raise

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (OSError, self.library.RedisError) as error:
            raise Retry(f"{self.address}: {error}") from None
