"""The one HTTP client: kept-alive connections, a deadline, and errors without secrets."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import gevent
import urllib3
from urllib3.exceptions import HTTPError, MaxRetryError

from wishbone.actor.errors import Retry, Undeliverable
from wishbone.protocol.base import MAX_ITEM_BYTES
from wishbone.protocol.json import JsonDecoder

_PASSING = frozenset({408, 425, 429, *range(500, 600)} - {501, 505})
_MAX_REDIRECTS = 5
_LINE_BREAK = re.compile(r"[\r\n\0]")
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_IS_NEXT = re.compile(r'\brel\s*=\s*(?:"[^"]*\bnext\b|next\b)', re.IGNORECASE)
_JSON = JsonDecoder()


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes
    # Decoded JSON, or else text.
    body: Any

    @property
    def retry_after(self) -> float:
        header = self.headers.get("retry-after", "").strip()
        with suppress(ValueError, OverflowError):
            return float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        return 0

    @property
    def next_link(self) -> str | None:
        links = _LINK.findall(self.headers.get("link", ""))
        return next((url for url, parameters in links if _IS_NEXT.search(parameters)), None)

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_passing(self) -> bool:
        return self.status in _PASSING


class Client:
    def __init__(self, connections: int, *, verify: bool, ca_file: str | None) -> None:
        # Retrying is the router's job.
        retries = urllib3.Retry(
            None,
            connect=0,
            read=False,
            other=0,
            redirect=_MAX_REDIRECTS,
            raise_on_redirect=False,
            respect_retry_after_header=False,
        )
        certificates = "CERT_REQUIRED" if verify else "CERT_NONE"
        self._pool = urllib3.PoolManager(maxsize=connections, cert_reqs=certificates, ca_certs=ca_file, retries=retries)
        if not verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def request(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes | None,
        timeout: float,
        *,
        follows_redirects: bool,
    ) -> Reply:
        """Return any reply. Raise Retry if none came, and Undeliverable if none can."""
        origin = origin_of(url)
        if any(_LINE_BREAK.search(value) for value in headers.values()):
            raise Undeliverable("a header cannot hold a line break")
        sent: dict[str, Any] = {
            name.title(): value if value.isascii() else value.encode() for name, value in headers.items()
        }
        try:
            with gevent.Timeout(timeout, Retry(f"{origin} did not answer within {timeout:g} s")):
                response = self._pool.urlopen(
                    method, url, follows_redirects, body=body, headers=sent, timeout=timeout, preload_content=False
                )
                try:
                    content = response.read(MAX_ITEM_BYTES + 1)
                finally:
                    # A connection with an unread rest must not carry the next request.
                    if not response.closed:
                        response.close()
                    response.release_conn()
        except ValueError as error:
            raise Undeliverable(f"the URL, method or a header is not valid ({type(error).__name__})") from None
        except (HTTPError, OSError) as error:
            raise Retry(f"{origin}: {_cause(error)}") from None
        if len(content) > MAX_ITEM_BYTES:
            raise Undeliverable(
                f"{origin} answered {response.status}, with more than the limit of {MAX_ITEM_BYTES:,} bytes"
            )
        return Reply(response.status, response.headers, content, _decoded(content))

    def close(self) -> None:
        self._pool.clear()


def origin_of(url: str) -> str:
    """Return the part of a URL that is safe to show."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    raise Undeliverable("the URL must start with http:// or https://, and name a host")


def url_part(value: Any) -> str:
    """Escape a value from an event, so that it stays one part of a path or query."""
    if (text := str(value)) in (".", ".."):
        raise Undeliverable(f"{text!r} would lead to another path")
    return quote(text, safe="")


def _cause(error: BaseException) -> str:
    """Return the innermost cause; urllib3's own messages quote the URL."""
    while inner := (
        error.reason
        if isinstance(error, MaxRetryError)
        else error.__cause__ or next((one for one in error.args if isinstance(one, BaseException)), None)
    ):
        error = inner
    return str(getattr(error, "strerror", None) or (type(error).__name__ if isinstance(error, HTTPError) else error))


def _decoded(content: bytes) -> Any:
    text = content.decode(errors="replace")
    with suppress(ValueError):
        return _JSON.decode(text) if text.strip() else text
    return text


# A value that ends in this filter is escaped already.
url_part.done_by = ("urlencode",)  # type: ignore[attr-defined]
