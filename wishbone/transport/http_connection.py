"""HTTP/1.1 on one connection, with limits on size and time."""

import json
from contextlib import suppress
from http import HTTPStatus
from socket import SHUT_WR
from typing import TYPE_CHECKING, Any

import httptools
from gevent.socket import socket

if TYPE_CHECKING:
    from wishbone.transport.http_server import Server

MAX_HEAD_BYTES = 64 * 1024
# A request gets one more second for each so many bytes of its body that arrive.
SLOWEST_BYTES_A_SECOND = 16 * 1024
IDLE_SECONDS = 75

_RECEIVE_BYTES = 64 * 1024
_LINGER_SECONDS = 2


class Refusal(Exception):
    """A request that is answered with an error, and of which no event is made."""

    def __init__(self, status: HTTPStatus, reason: str, **headers: object) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = {name.replace("_", "-").title(): value for name, value in headers.items()}


class Request:
    __slots__ = ("body", "endpoint", "headers", "keeps_alive", "method", "peer", "size", "target")

    method: str
    keeps_alive: bool
    # Whatever the server's `admit` gave.
    endpoint: Any

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.target = b""
        self.headers: dict[str, str] = {}
        self.body: list[bytes] = []
        self.size = 0


class Connection:
    """httptools calls the `on_` methods while it parses."""

    def __init__(self, server: "Server", client: socket, peer: str) -> None:
        self._server = server
        self._client = client
        self._peer = peer
        self._parser = httptools.HttpRequestParser(self)
        self._request: Request | None = None
        self._whole: list[Request] = []
        self._refusal: Refusal | None = None
        # Bytes that were neither body nor the end of a request: heads, chunk framing and trailers.
        self._overhead = 0
        self._is_in_body = self._owes_continue = False
        self.buffered = 0
        # When the server gives up on this connection; None while it is our turn.
        self.deadline: float | None = server.now() + server.timeout

    def serve(self) -> None:
        try:
            while self._serve_more():
                pass
        except Refusal as refusal:
            self._refuse(refusal)

    def timeout_error(self) -> Exception:
        """Return what to raise in this connection at its deadline."""
        if self._request and not self._refusal:
            return Refusal(HTTPStatus.REQUEST_TIMEOUT, "the request took too long to arrive")
        return TimeoutError()

    def _serve_more(self) -> bool:
        received = self._client.recv(_RECEIVE_BYTES)
        if not received:
            return False
        self._parse(received)
        while self._whole:
            request = self._whole.pop(0)
            self.deadline = None
            answer = self._server.accept(request)
            self._release(request.size)
            self.deadline = self._server.now() + (self._server.timeout if self._request else IDLE_SECONDS)
            self._client.sendall(answer)
            if not request.keeps_alive or self._server.is_closing:
                return False
        if self._refusal:
            raise self._refusal
        if self._owes_continue:
            self._owes_continue = False
            self._client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        return True

    def _parse(self, received: bytes) -> None:
        self._overhead += len(received)
        try:
            self._parser.feed_data(received)
        except httptools.HttpParserUpgrade as upgrade:
            # We stay with HTTP/1.1. The parser has skipped the body, so parse again without the offer.
            self._parse_without_upgrade(received[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            if not isinstance(error.__context__, Refusal):
                raise
            self._refusal = error.__context__
        except httptools.HttpParserError as error:
            self._refusal = Refusal(HTTPStatus.BAD_REQUEST, f"not an HTTP request: {error}")
        if self._overhead > MAX_HEAD_BYTES:
            self._refusal = self._refusal or _head_too_large()

    def _parse_without_upgrade(self, rest: bytes) -> None:
        request = self._whole.pop()
        kept = {name: value for name, value in request.headers.items() if name != "upgrade"}
        head = "".join(f"{name}: {value}\r\n" for name, value in kept.items())
        self._parser = httptools.HttpRequestParser(self)
        self._parse(b"%s %s HTTP/1.1\r\n%s\r\n%s" % (request.method.encode(), request.target, head.encode(), rest))

    def _refuse(self, refusal: Refusal) -> None:
        self._refusal = refusal
        self._server.on_refusal(refusal, self._peer)
        self._release(self.buffered)
        self.deadline = self._server.now() + _LINGER_SECONDS
        body = json.dumps({"error": str(refusal)}) + "\n"
        headers = refusal.headers | {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Connection": "close",
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._client.sendall(f"HTTP/1.1 {refusal.status.value} {refusal.status.phrase}\r\n{head}\r\n{body}".encode())
        # Closing on unread bytes would reset the connection, and the client might never see the answer.
        with suppress(OSError, ValueError):
            if not self._server.is_tls:
                self._client.shutdown(SHUT_WR)
            while self._client.recv(_RECEIVE_BYTES):
                self._server.share_loop()

    def _release(self, size: int) -> None:
        self.buffered -= size
        self._server.buffered -= size

    def on_message_begin(self) -> None:
        self._request = Request(self._peer)
        self._is_in_body = False
        self.deadline = self._server.now() + self._server.timeout

    def on_url(self, part: bytes) -> None:
        assert self._request
        self._request.target += part

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        assert self._request
        # Trailers come too late to be checked, so they are not taken for headers.
        if not self._is_in_body:
            name, value, headers = raw_name.decode().lower(), raw_value.decode(errors="replace"), self._request.headers
            headers[name] = f"{headers[name]}, {value}" if name in headers else value

    def on_headers_complete(self) -> None:
        request = self._request
        assert request
        self._is_in_body = True
        if self._overhead > MAX_HEAD_BYTES and len(request.target) + len(str(request.headers)) > MAX_HEAD_BYTES:
            raise _head_too_large()
        request.method = self._parser.get_method().decode()
        request.keeps_alive = self._parser.should_keep_alive()
        request.endpoint = self._server.admit(request)
        self._server.check_size(int(request.headers.get("content-length", 0)))
        self._owes_continue = "expect" in request.headers

    def on_body(self, part: bytes) -> None:
        request = self._request
        assert request and self.deadline is not None
        self._overhead = 0
        request.body.append(part)
        request.size += len(part)
        self.buffered += len(part)
        self._server.buffered += len(part)
        self._server.check_size(request.size)
        self.deadline += len(part) / SLOWEST_BYTES_A_SECOND

    def on_message_complete(self) -> None:
        assert self._request
        self._whole.append(self._request)
        self._request, self._overhead, self._owes_continue = None, 0, False


def _head_too_large() -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"the headers pass the limit of {MAX_HEAD_BYTES:,} bytes"
    )


def response(body: bytes, content_type: str, keeps_alive: bool) -> bytes:
    """Return a whole answer with the status 200."""
    head = f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\nX-Content-Type-Options: nosniff"
    return (
        f"HTTP/1.1 200 OK\r\n{head}\r\nConnection: {'keep-alive' if keeps_alive else 'close'}\r\n\r\n".encode() + body
    )
