from contextlib import ExitStack
from functools import lru_cache
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from urllib.parse import parse_qsl, unquote

from gevent.event import Event as Signal
from gevent.lock import BoundedSemaphore

from wishbone.actor.arguments import Bytes, Doc, Period
from wishbone.actor.config import ActorConfig
from wishbone.actor.envelope import check_native
from wishbone.actor.errors import ArgumentError, FieldError, unknown
from wishbone.actor.ports import Output, Outputs
from wishbone.actor.secrets import SECRET_NAME
from wishbone.module.input.base import InputModule
from wishbone.module.input.http.auth import Auth
from wishbone.module.input.http.body import inflated, payloads_of
from wishbone.module.input.http.intake import Intake
from wishbone.protocol.base import MAX_ITEM_BYTES
from wishbone.protocol.plain import PlainDecoder
from wishbone.transport.http_connection import Refusal, Request, response
from wishbone.transport.http_server import Server
from wishbone.transport.listeners import ListenAddress, ListenPort
from wishbone.transport.tls import SslCert, SslKey, server_context

# A small compressed body can be a large one, so these take turns.
_LARGE_BODIES_AT_ONCE = 2


class Endpoint(NamedTuple):
    path: str
    auth: Auth | None
    intake: Intake


class Http(InputModule):
    """Receive events over HTTP. `/` feeds `outbox`, and `/name` feeds the routed queue of that name.

    The answer 200 means that the events are synced to the journal. A request is taken whole or
    not at all. With `protocol: json` its body is one value, a list of them, or one on each line;
    by default it is one text. The body may be compressed with gzip.

    `tmp.<module>` has `method`, `path`, `peer`, `headers` (in lower case) and `query`. Headers and
    parameters that are named like credentials, such as `Authorization` and `token`, are left out.

    | Status | Cause |
    |---|---|
    | 400, 415 | Not HTTP, a body that the protocol cannot decode, an unknown encoding |
    | 401 | Missing or wrong credentials or signature |
    | 404, 405 | No such queue is routed; a method that is not in `methods` |
    | 408, 413, 431 | Too slow; a body or headers too large |
    | 503 | The journal is full or cannot be written. `Retry-After` says when to come back. |

    ```yaml
    module: input.http
    protocol: json
    arguments:
      port: ${PORT}
      auth:
        /: {token: "${API_TOKEN}"}
    ```
    """

    branches = Outputs("The events sent to the path of that name.")

    default_protocol: ClassVar[str | None] = "plain"
    divides_work_by: Literal["event"] | None = "event"

    def __init__(
        self,
        actor_config: ActorConfig,
        address: ListenAddress = "127.0.0.1",
        port: ListenPort = 19283,
        auth: Annotated[
            dict[str, Auth | None],
            Doc("By path, what a sender must show. `*` is every other path, and `{}` leaves one open."),
        ] = {},
        ssl_cert: SslCert = None,
        ssl_key: SslKey = None,
        methods: Annotated[list[str], Doc("The methods to take. A GET, or an empty text, gives an empty text.")] = [
            "POST",
            "PUT",
        ],
        split_lists: Annotated[bool, Doc("Make an event of each item of a body that is one list.")] = True,
        max_bytes: Annotated[Bytes, Doc("The largest body, before and after decompressing.")] = MAX_ITEM_BYTES,
        timeout: Annotated[Period, Doc("How long a request may take to arrive, plus a second for each 16 KiB.")] = 10,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        for path, one in auth.items():
            if mistake := one.mistake() if one else "to leave a path open, write {}":
                raise ArgumentError(mistake, "auth", path)
        if ssl_key and not ssl_cert:
            raise ArgumentError("ssl_key needs ssl_cert", "ssl_key")
        self._large_bodies = BoundedSemaphore(_LARGE_BODIES_AT_ONCE)
        self._address = address, port
        self._certificate = ssl_cert, ssl_key
        self._auth = auth
        self._methods = [method.upper() for method in methods]
        self._splits_lists = split_lists
        self._signature_headers = {one.hmac_header.lower() for one in auth.values() if one}
        self._is_secret = lru_cache(1024)(
            lambda name: name in self._signature_headers or bool(SECRET_NAME.search(name))
        )
        self._endpoints: dict[str, Endpoint] = {}
        self._server = Server(self, self._admit, self._accept, timeout=timeout, max_bytes=max_bytes)

    def _routed_paths(self) -> dict[str, Output]:
        ports = {"/": self.outbox} | {f"/{name}": port for name, port in self.branches.items()}
        return {path: port for path, port in ports.items() if port.is_routed}

    def check_routes(self) -> None:
        # A slip of the pen must not leave a path open.
        paths = self._routed_paths()
        self.check_journaled_routes(paths.values())
        for path in self._auth.keys() - {*paths, "*"}:
            raise ArgumentError(f"auth: {unknown('path', path, paths)}", "auth", path)
        for path in paths.keys() - self._auth.keys() if self._auth and "*" not in self._auth else ():
            raise ArgumentError(f"auth says nothing of {path}; to leave it open, write '{path}: {{}}'", "auth")

    def start(self) -> None:
        self.stage.store.claim()
        self.follow_routes()
        self._server.listen(*self._address, server_context(*self._certificate))

    def follow_routes(self) -> None:
        self._endpoints = {
            path: Endpoint(path, self._auth.get(path, self._auth.get("*")), Intake(self, port))
            for path, port in self._routed_paths().items()
        }

    def run(self) -> None:
        self._server.start()
        try:
            Signal().wait()
        finally:
            self._server.close()

    def stop(self) -> None:
        self._server.abandon()

    def _admit(self, request: Request) -> Endpoint:
        target = request.target.decode(errors="replace")
        endpoint = self._endpoints.get(target) or self._endpoints.get(_path_of(target))
        if endpoint is None:
            raise Refusal(HTTPStatus.NOT_FOUND, "no queue is routed for this path")
        if request.method not in self._methods:
            raise Refusal(
                HTTPStatus.METHOD_NOT_ALLOWED, f"use {' or '.join(self._methods)}", allow=", ".join(self._methods)
            )
        if endpoint.auth:
            endpoint.auth.check(request.headers)
        return endpoint

    def _accept(self, request: Request) -> bytes:
        endpoint, headers, body = request.endpoint, request.headers, b"".join(request.body)
        request.body.clear()
        if endpoint.auth and not endpoint.auth.has_signed(headers, body):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "the signature is wrong")
        if "content-encoding" not in headers:
            return self._take(request, body)
        with ExitStack() as turn:
            body = inflated(
                body, headers["content-encoding"], self._server, lambda: turn.enter_context(self._large_bodies)
            )
            return self._take(request, body)

    def _take(self, request: Request, body: bytes) -> bytes:
        if payloads := self._payloads(request, body):
            note = {
                "method": request.method,
                "path": request.endpoint.path,
                "peer": request.peer,
                "headers": self._without_secrets(request.headers),
                "query": self._query(request),
            }
            request.endpoint.intake.accept(payloads, note)
        return _accepted(len(payloads), request.keeps_alive)

    def _payloads(self, request: Request, body: bytes) -> list[Any]:
        if not body and (request.method == "GET" or isinstance(self.decoder, PlainDecoder)):
            return [""]
        splits_list = self._splits_lists and "ndjson" not in request.headers.get("content-type", "")
        payloads = payloads_of(body, self.decoder, self._server, splits_list=splits_list)
        try:
            for payload in payloads if self.takes_native else ():
                check_native(payload)
        except FieldError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        return payloads

    def _query(self, request: Request) -> dict[str, str]:
        query = request.target.partition(b"?")[2]
        return self._without_secrets(dict(parse_qsl(query.decode(errors="replace"), True))) if query else {}

    def _without_secrets(self, values: dict[str, str]) -> dict[str, str]:
        is_secret = self._is_secret
        return {name: value for name, value in values.items() if not is_secret(name)}


@lru_cache(maxsize=256)
def _accepted(count: int, keeps_alive: bool) -> bytes:
    return response(b'{"accepted":%d}\n' % count, "application/json", keeps_alive)


def _path_of(target: str) -> str:
    path = target.partition("?")[0]
    if not path.startswith("/"):
        # The form that proxies use: scheme://host/path
        path = "/" + "".join(path.split("/", 3)[3:])
    path = unquote(path).removesuffix("/")
    return "/" if path in ("", "/outbox") else path
