"""The read-only web server of `--graph`."""

import ipaddress
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import msgspec
from gevent import Timeout
from gevent.pywsgi import WSGIHandler, WSGIServer

from wishbone.actor.errors import WishboneError
from wishbone.live import prometheus
from wishbone.live.layout import Layout, layout_of
from wishbone.live.picture import Picture
from wishbone.live.subject import Subject

DEFAULT_PORT = 8088
_MAX_CONNECTIONS = 100
_IDLE_SECONDS = 10
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}

Answer = tuple[str, str, bytes]


class Web:
    """`more` gives further parts of the page's state."""

    def __init__(self, address: str, subject: Subject, more: Callable[[], dict[str, Any]] = dict) -> None:
        self._subject, self._more = subject, more
        self._layout: tuple[object, Layout] | None = None
        self._before: Picture | None = None
        try:
            parts = urlsplit(f"//:{address}" if address.isdigit() else f"//{address}")
            self._host, port = parts.hostname or "127.0.0.1", DEFAULT_PORT if parts.port is None else parts.port
            self._server = WSGIServer(
                (self._host, port), self._serve, log=None, spawn=_MAX_CONNECTIONS, handler_class=_Handler
            )
            self._server.start()
        except (OSError, ValueError) as error:
            raise WishboneError(f"cannot serve the graph on {address}: {error}") from None
        self._is_local = _is_loopback(str(self._server.server_host))
        shown = f"[{self._host}]" if ":" in self._host else self._host
        self.url = f"http://{shown}:{self._server.server_port}"

    def close(self) -> None:
        self._server.stop(0)

    def _serve(self, request: dict[str, Any], begin: Any) -> list[bytes]:
        status, content_type, body = self._answer(request)
        headers = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        begin(status, [("Content-Type", content_type), *headers.items()])
        return [body]

    def _answer(self, request: dict[str, Any]) -> Answer:
        path, subject = request["PATH_INFO"], self._subject
        if request["REQUEST_METHOD"] != "GET":
            return _plain("405 Method Not Allowed")
        # Another site can point its own name at loopback, and then read what a browser gets from it.
        host = request.get("HTTP_HOST", "localhost").rsplit(":", 1)[0].strip("[]")
        if self._is_local and host not in ("localhost", self._host) and not _is_loopback(host):
            return _plain("403 Forbidden")
        if path in _FILES:
            name, content_type = _FILES[path]
            return "200 OK", f"{content_type}; charset=utf-8", files(__package__).joinpath(name).read_bytes()
        if path == "/state":
            picture = subject.picture()
            state = {"picture": picture, "layout": self._layout_of(picture)._asdict(), **self._more()}
            state["verdict"], self._before = picture.verdict(self._before), picture
            return "200 OK", "application/json", json.dumps(msgspec.to_builtins(state)).encode()
        if path == "/metrics":
            return "200 OK", prometheus.CONTENT_TYPE, prometheus.metrics_of(subject.picture())
        if path == "/readyz" and not subject.is_running:
            return _plain("503 Service Unavailable")
        return _plain("200 OK" if path in ("/healthz", "/readyz") else "404 Not Found")

    def _layout_of(self, picture: Picture) -> Layout:
        graph = picture.order, [(one.source, one.target) for one in picture.routes], picture.bridges
        if not self._layout or self._layout[0] != graph:
            self._layout = graph, layout_of(*graph)
        return self._layout[1]


class _Handler(WSGIHandler):
    def handle_one_request(self) -> Any:
        """A client that says nothing must not keep its place for ever."""
        with Timeout(_IDLE_SECONDS, False):
            return super().handle_one_request()
        return None

    def log_error(self, *_: Any) -> None:
        """The client is told; the router's log is for the pipeline."""


def _plain(status: str) -> Answer:
    return status, "text/plain; charset=utf-8", f"{status[4:]}\n".encode()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
