"""The one HTTP client: kept-alive connections, a deadline, and errors without secrets."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import gevent
import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, MaxRetryError

from wishbone.actor.errors import Retry, Undeliverable
from wishbone.protocol.base import MAX_ITEM_BYTES
from wishbone.protocol.json import JsonDecoder

_PASSING = frozenset({408, 425, 429, *range(500, 600)} - {501, 505})
_MAX_REDIRECTS = 5
_JSON = JsonDecoder()


class Reply(NamedTuple):
    status: int
    # Decoded JSON, or else text.
    body: Any
    retry_after: float

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_passing(self) -> bool:
        return self.status in _PASSING


class Client:
    def __init__(self, timeout: float, *, verify: bool, ca_file: str | None, follows_redirects: bool) -> None:
        self._timeout = timeout
        self._follows_redirects = follows_redirects
        self._pool = urllib3.PoolManager(
            cert_reqs="CERT_REQUIRED" if verify else "CERT_NONE",
            ca_certs=ca_file,
            timeout=timeout,
            # Retrying is the router's job.
            retries=urllib3.Retry(
                None,
                connect=0,
                read=False,
                other=0,
                status=0,
                redirect=_MAX_REDIRECTS,
                raise_on_redirect=False,
                respect_retry_after_header=False,
            ),
        )
        if not verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def request(self, method: str, url: str, headers: dict[str, Any], body: bytes | None) -> Reply:
        """Return any reply. Raise Retry if none came, and Undeliverable if none can."""
        origin = origin_of(url)
        try:
            with gevent.Timeout(self._timeout, Retry(f"{origin} did not answer within {self._timeout:g} s")):
                response = self._pool.urlopen(
                    method, url, self._follows_redirects, body=body, headers=headers, preload_content=False
                )
                try:
                    content = response.read(MAX_ITEM_BYTES)
                finally:
                    # A connection with an unread rest must not carry the next request.
                    if not response.closed:
                        response.close()
                    response.release_conn()
        except (LocationValueError, ValueError) as error:
            raise Undeliverable(f"the URL, method or a header is not valid ({type(error).__name__})") from None
        except (HTTPError, OSError) as error:
            raise Retry(f"{origin}: {_cause(error)}") from None
        return Reply(response.status, _decoded(content), _retry_after(response.headers.get("retry-after", "")))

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


def _retry_after(header: str) -> float:
    with suppress(ValueError, OverflowError):
        return float(header) if header.strip().isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    return 0
