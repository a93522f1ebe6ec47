"""The base class of modules that make HTTP requests."""

import re
from base64 import b64encode
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from wishbone.actor.arguments import Doc, PerEvent, Period, to_seconds
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable, WishboneError
from wishbone.actor.module import Module
from wishbone.actor.secrets import Secrets
from wishbone.actor.template import is_one_value
from wishbone.protocol.json import JsonEncoder
from wishbone.transport.http_client import Client, Reply, origin_of, url_part
from wishbone.transport.tls import CaFile

_SHOWN_OF_REPLY = 300
_KEPT_OF_REPLY = 10_000


class Target(NamedTuple):
    """A request without its body."""

    method: str
    url: str
    headers: dict[str, str]
    timeout: float
    follows_redirects: bool


class RequestingModule(Module):
    def __init__(
        self,
        actor_config: ActorConfig,
        url: Annotated[
            PerEvent[str],
            Doc("Values from the event are percent-encoded, unless they are the whole URL or end in `| safe`."),
        ],
        method: Annotated[PerEvent[str], Doc("The method.")] = "GET",
        headers: Annotated[PerEvent[dict[str, str]], Doc("More headers.")] = {},
        token: Annotated[str | None, Doc("Sent as `Authorization: Bearer <token>`.")] = None,
        username: Annotated[PerEvent[str | None], Doc("Sent by basic authentication, with `password`.")] = None,
        password: Annotated[PerEvent[str | None], Doc("See `username`.")] = None,
        timeout: Annotated[PerEvent[Period], Doc("How long a request may take in all.")] = 10,
        allow_redirects: Annotated[PerEvent[bool], Doc("Follow redirects.")] = False,
        verify_ssl: Annotated[bool, Doc("Check the server's certificate.")] = True,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if not url.startswith(("{{", "{%")):
            try:
                origin_of(re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "1", url))
            except Undeliverable as error:
                raise ArgumentError(str(error), "url") from None
        is_whole_url = is_one_value(url)
        self._token = token
        self._target_parts = (
            self.template(method, "method", as_text=True),
            self.template(url, "url", as_text=True, escape=None if is_whole_url else url_part),
            self.template(headers, "headers", as_text=True),
            self.template(username, "username", as_text=True),
            self.template(password, "password", as_text=True),
            self.template(timeout, "timeout"),
            self.template(allow_redirects, "allow_redirects"),
        )
        self.has_fixed_target = all(part.is_constant for part in self._target_parts)
        self._client = Client(self.streams, verify=verify_ssl, ca_file=ca_file)

    def stop(self) -> None:
        self._client.close()

    def targets(self, batch: Batch) -> Column:
        """Return each event's Target."""
        count = len(batch)
        batch = batch[:1] if self.has_fixed_target else batch
        targets = batch.compute(self._target, *(part.render_batch(batch) for part in self._target_parts))
        return targets * count if self.has_fixed_target else targets

    def request(self, target: Target, body: bytes | None = None, content_type: str = "") -> Reply:
        headers = ({"content-type": content_type} if body is not None else {}) | target.headers
        return self._client.request(
            target.method, target.url, headers, body, target.timeout, follows_redirects=target.follows_redirects
        )

    def refusal(self, target: Target, reply: Reply) -> tuple[WishboneError, dict[str, Any]]:
        """Return the error for an answer that is not 2xx, and the note for `tmp.<module>`."""
        # An error page may well quote the request, and a webhook's secret is its path.
        sent = Secrets()
        sent.learn([target.url, target.headers])
        text = reply.body if isinstance(reply.body, str) else JsonEncoder().encode(reply.body).decode()
        hidden = self.stage.secrets.hide(sent.hide(text))
        body = reply.body if hidden == text and len(text) <= _KEPT_OF_REPLY else hidden[:_KEPT_OF_REPLY]
        message = f"{origin_of(target.url)} answered {reply.status}: {hidden[:_SHOWN_OF_REPLY]}".removesuffix(": ")
        error = Retry(message, reply.retry_after) if reply.is_passing else Undeliverable(message)
        return error, {"status_code": reply.status, "server_response": body}

    def _target(
        self, method: str, url: str, given: dict[str, str], username: Any, password: Any, timeout: Any, redirects: Any
    ) -> Target:
        if username is None and "@" in url and (login := urlsplit(url)).username:
            username, password = unquote(login.username), unquote(login.password or "")
        headers = {"user-agent": "wishbone"}
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        elif username is not None:
            headers["authorization"] = "Basic " + b64encode(f"{username}:{password or ''}".encode()).decode()
        headers |= {name.lower(): value for name, value in given.items()}
        return Target(method.upper(), url, headers, to_seconds(timeout), str(redirects).lower() == "true")
