from http import HTTPStatus
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.module.input.http.auth import Auth
from wishbone.module.output.base import OutputModule
from wishbone.protocol.json import JsonEncoder
from wishbone.transport.http_connection import Refusal, Request, response
from wishbone.transport.http_server import Server
from wishbone.transport.listeners import ListenAddress, ListenPort

_TIMEOUT = 10
_MAX_BODY = 1024


class Latest(OutputModule):
    """Serve the latest value for each key: a GET of any path gives them as one JSON object.

    The router keeps running for it after the inputs have ended.

    ```yaml
    module: output.latest
    arguments: {port: "${PORT}", key: data.host, selection: data.status}
    ```
    """

    is_serving = True

    def __init__(
        self,
        actor_config: ActorConfig,
        port: ListenPort,
        key: Annotated[PerEvent[str], Doc("A field path or a template.")],
        address: ListenAddress = "127.0.0.1",
        token: Annotated[str | None, Doc("Wanted as `Authorization: Bearer <token>`.")] = None,
        fixed: Annotated[dict[str, Any], Doc("Keys and values that are always served.")] = {},
        max_keys: Annotated[Positive, Doc("The most keys to keep; past it, the stalest goes.")] = MAX_KEYS,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._address = address, port
        self._keys_of = self.selector(key, "key")
        self._auth = Auth() if token is None else Auth(token=token)
        if mistake := self._auth.mistake():
            raise ArgumentError(mistake, "token")
        self._json = JsonEncoder()
        self._fixed = {self._json.encode(name): self._json.encode(value) for name, value in fixed.items()}
        self._values: Keyed[bytes] = self.keyed(f"values by {key}", max_keys)
        self._server = Server(self, self._admit, self._answer, timeout=_TIMEOUT, max_bytes=_MAX_BODY)

    def start(self) -> None:
        self._server.listen(*self._address, None)
        self._server.start()

    def consume_batch(self, batch: Batch) -> None:
        keys = batch.compute(lambda key: self._json.encode(str(key)), self._keys_of(batch))
        pairs = zip(keys, batch.compute(self._json.encode, self.values(batch)), strict=True)
        for key, value in dict(batch.set_each("data", list(pairs)).healthy().payloads).items():
            self._values.set(key, value, self.clock.time())

    def stop(self) -> None:
        self._server.abandon()

    def _admit(self, request: Request) -> None:
        if request.method != "GET":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "use GET", allow="GET")
        self._auth.check(request.headers)

    def _answer(self, request: Request) -> bytes:
        pairs = self._fixed | dict(self._values.items())
        body = b"{%s}\n" % b",".join(b"%s:%s" % pair for pair in pairs.items())  # type: ignore[str-format]
        return response(body, "application/json", request.keeps_alive)
