"""From a request's body to payloads."""

import gzip
import zlib
from collections.abc import Callable
from http import HTTPStatus
from io import BytesIO
from typing import Any

from wishbone.protocol.base import CHUNK_BYTES, Decoder
from wishbone.transport.http_connection import Refusal
from wishbone.transport.http_server import Server

MAX_EVENTS = 100_000


def inflated(body: bytes, encoding: str, server: Server, take_turn: Callable[[], object]) -> bytes:
    """`take_turn` is called if the body turns out large, before it takes up much memory."""
    if encoding.lower() == "identity":
        return body
    if encoding.lower() not in ("gzip", "x-gzip"):
        raise Refusal(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the only content encoding taken is gzip", accept_encoding="gzip"
        )
    whole = BytesIO()
    try:
        with gzip.GzipFile(fileobj=BytesIO(body)) as file:
            while part := file.read(CHUNK_BYTES):
                server.check_size(whole.tell() + whole.write(part))
                if whole.tell() == CHUNK_BYTES:
                    take_turn()
                server.share_loop()
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not gzip: {error}") from None
    return whole.getvalue()


def payloads_of(body: bytes, decoder: Decoder, server: Server, *, splits_list: bool) -> list[Any]:
    """Decode all of a body or none of it, so that the sender knows where it stands."""
    payloads: list[Any] = []
    for decoded in decoder.message_parts(body):
        if decoded.rejects:
            reject = decoded.rejects[0]
            status = server.bad_body_status if reject.is_whole else server.large_body_status
            raise Refusal(status, f"line {reject.number}: {reject.reason}")
        if payloads:
            server.share_loop()
        payloads += decoded.payloads
        _check_count(payloads)
    if splits_list and len(payloads) == 1 and type(payloads[0]) is list:
        payloads = payloads[0]
        _check_count(payloads)
    return payloads


def _check_count(payloads: list[Any]) -> None:
    if len(payloads) > MAX_EVENTS:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body passes the limit of {MAX_EVENTS:,} events")
