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


def parse_url(url: str, scheme: str, port: int, tls_port: int, ca_file: str | None) -> Address:
    """Read `scheme://user:password@host:port/path`; with an `s` after the scheme, it is TLS. Errors never quote it."""
    form = f"{scheme}://[user:password@]host[:port]"
    advice = f"write the url as {form}, or with {scheme}s:// for TLS; percent-encode a password"
    try:
        parts = urlsplit(url)
        given_port = parts.port
    except ValueError:
        raise ArgumentError(advice, "url") from None
    # A `/` in a password ends the address early, and the start of the password would be shown as the port.
    if parts.scheme not in (scheme, f"{scheme}s") or not parts.hostname or "@" in parts.path:
        raise ArgumentError(advice, "url")
    if "?" in url or "#" in url:
        raise ArgumentError(f"the url takes no options after ? or #; {advice}", "url")
    is_tls = parts.scheme != scheme
    if ca_file and not is_tls:
        raise ArgumentError(f"ca_file has no effect without TLS; start the url with {scheme}s://", "ca_file")
    username, password = (part and unquote(part) for part in (parts.username, parts.password))
    return Address(
        parts.hostname,
        given_port or (tls_port if is_tls else port),
        is_tls,
        username,
        password,
        unquote(parts.path[1:]),
    )
