"""The URLs of brokers."""

from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from wishbone.actor.errors import ArgumentError


class Address(NamedTuple):
    host: str
    port: int
    is_tls: bool
    username: str | None
    password: str | None
    path: str

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_url(url: str, scheme: str, port: int, tls_port: int) -> Address:
    """Read `scheme://user:password@host:port/path`; with an `s` after the scheme, it is TLS. Errors never quote it."""
    try:
        parts = urlsplit(url)
        if parts.scheme in (scheme, f"{scheme}s") and parts.hostname:
            is_tls = parts.scheme != scheme
            login = (part and unquote(part) for part in (parts.username, parts.password))
            return Address(
                parts.hostname,
                parts.port or (tls_port if is_tls else port),
                is_tls,
                next(login),
                next(login),
                unquote(parts.path[1:]),
            )
    except ValueError:
        pass
    form = f"{scheme}://[user:password@]host[:port]"
    raise ArgumentError(f"write the url as {form}, or with {scheme}s:// for TLS; percent-encode a password", "url")
