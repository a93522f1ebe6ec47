import re
from base64 import b64encode
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, Retry, Undeliverable
from wishbone.actor.paths import parse_path, read
from wishbone.actor.template import is_template
from wishbone.actor.values import as_key
from wishbone.module.output.base import Members, OutputModule
from wishbone.module.output.http.client import Client, Reply, origin_of, url_part
from wishbone.protocol.json import JsonEncoder

_SHOWN_OF_REPLY = 300
_KEPT_OF_REPLY = 10_000
_TOO_LARGE = 413


class Http(OutputModule):
    """Send events over HTTP, on connections that are kept alive.

    An event is delivered by a 2xx answer. No answer, 408, 425, 429 and 5xx other than 501 and 505
    are retried, no sooner than `Retry-After` asks; any other status fails the event. Either way
    `tmp.<module>` gets `status_code` and `server_response`, which is JSON if it can be, or else text.

    In `url`, values from the event are percent-encoded, unless the template is one expression or
    a value ends in `| safe`. Logs and errors show a URL's host, never its path.

    A batch holds the events that are waiting, so none waits for it to fill. One that is answered
    with 413 is sent again in halves. `fail_if` and `retry_if` see an event's fields and `reply`,
    which is that event's part of the answer. A field that is absent makes them false.
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Annotated[PerEvent[str], Doc("Where to send.")],
        method: Annotated[PerEvent[str], Doc("The method.")] = "POST",
        headers: Annotated[PerEvent[dict[str, str]], Doc("More headers. `Content-Type` follows the protocol.")] = {},
        token: Annotated[str | None, Doc("Sent as `Authorization: Bearer <token>`.")] = None,
        username: Annotated[str | None, Doc("Sent by basic authentication, with `password`.")] = None,
        password: Annotated[str, Doc("See `username`.")] = "",
        batch: Annotated[Literal["array", "ndjson"] | None, Doc("Send many events a request, as JSON.")] = None,
        batch_size: Annotated[Positive, Doc("The most events in a batch.")] = 500,
        line_before: Annotated[
            PerEvent[Any], Doc("In NDJSON, a value to put before each event, such as a bulk action.")
        ] = None,
        reply_items: Annotated[
            str | None, Doc("The path in the answer of a list with an item for each event; `.` is the answer itself.")
        ] = None,
        fail_if: Annotated[
            PerEvent[str | None], Doc("Fail an event of a 2xx answer if this gives something, which is the reason.")
        ] = None,
        retry_if: Annotated[
            PerEvent[str | None], Doc("As `fail_if`, but try the event again. It is asked first.")
        ] = None,
        timeout: Annotated[Seconds, Doc("How long a request may take in all.")] = 10,
        allow_redirects: Annotated[bool, Doc("Follow redirects.")] = False,
        verify_ssl: Annotated[bool, Doc("Check the server's certificate.")] = True,
        ca_file: Annotated[str | None, Doc("A PEM file of authorities to trust instead of the system's.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if batch:
            self.encoder = actor_config.protocol or JsonEncoder()
        _check(url, batch, line_before, timeout, {"fail_if": fail_if, "retry_if": retry_if})
        is_whole_url = url.count("{{") == 1 and url.startswith("{{") and url.endswith("}}")
        self._target = (
            self.template(method, "method", as_text=True),
            self.template(url, "url", as_text=True, escape=None if is_whole_url else url_part),
            self.template(headers, "headers", as_text=True),
        )
        self._authorization = f"Bearer {token}" if token else _basic(username, password)
        self._format = batch
        self.batch_size = batch_size if batch else 1
        self._line_before = None if line_before is None else self.template(line_before, "line_before")
        try:
            self._reply_items = None if reply_items is None else parse_path(reply_items)
        except FieldError as error:
            raise ArgumentError(str(error), "reply_items") from None
        tests = (Retry, retry_if, "retry_if"), (Undeliverable, fail_if, "fail_if")
        self._tests = [(kind, self.template(test, name), name) for kind, test, name in tests if test]
        self._client = Client(timeout, verify=verify_ssl, ca_file=ca_file, follows_redirects=allow_redirects)

    def consume_batch(self, batch: Batch) -> Batch:
        values = self.values(batch)
        records = batch.compute(self._record, values)
        if self._line_before:
            records = batch.compute(
                lambda line, record: b"%s\n%s" % (self.encoder.encode(line), record),
                self._line_before.render_batch(batch),
                records,
            )
        targets = list(zip(*(template.render_batch(batch) for template in self._target), strict=True))
        record_by_row = dict(zip(batch.rows, records, strict=True))
        target_by_row = dict(zip(batch.rows, targets, strict=True))
        is_fixed = all(template.is_constant for template in self._target)
        notes: dict[int, Any] = {}
        for part in batch.split([None] * len(batch) if is_fixed else batch.compute(as_key, targets)).values():
            notes |= self._send(part, target_by_row[part.rows[0]], record_by_row, self._content_type(values[0]))
        return (
            batch.set_each(f"tmp.{self.name}", [notes.get(row, {}) for row in batch.rows])
            if self.success_port.is_routed
            else batch
        )

    def stop(self) -> None:
        self._client.close()

    def _record(self, value: Any) -> bytes:
        is_joined = self._format == "array" and type(value) is Members
        return b",".join(map(self.encoder.encode, value)) if is_joined else self.encode_value(value)

    def _content_type(self, value: Any) -> str:
        if self._format == "ndjson" or (not self._format and type(value) is Members and self.encoder.terminator):
            return "application/x-ndjson" if self._format or self.config.protocol else "text/plain; charset=utf-8"
        return "application/json" if self._format else self.encoder.content_type(value)

    def _send(
        self, batch: Batch, target: tuple[Any, ...], records: dict[int, bytes], content_type: str
    ) -> dict[int, Any]:
        """Make one request, fail the events that it did not deliver, and return each row's note."""
        method, url, headers = target
        try:
            reply = self._client.request(
                method.upper(),
                url,
                self._headers(url, headers, content_type),
                self._body([records[row] for row in batch.rows]),
            )
        except (Retry, Undeliverable) as error:
            batch.fail_all(error)
            return {}
        if reply.status == _TOO_LARGE and len(batch) > 1:
            halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            return {
                row: note for half in halves for row, note in self._send(half, target, records, content_type).items()
            }
        if not reply.is_ok:
            self._fail(batch, origin_of(url), reply, url)
            return {}
        return self._judge(batch, reply)

    def _headers(self, url: str, given: dict[str, str], content_type: str) -> dict[str, Any]:
        login = urlsplit(url) if "@" in url else None
        authorization = self._authorization or (
            login and login.username and _basic(unquote(login.username), unquote(login.password or ""))
        )
        ours = {"content-type": content_type, "user-agent": "wishbone"} | (
            {"authorization": authorization} if authorization else {}
        )
        headers = ours | {name.lower(): value for name, value in given.items()}
        if any("\r" in value or "\n" in value or "\0" in value for value in headers.values()):
            raise Undeliverable("a header cannot hold a line break")
        return {name.title(): value if value.isascii() else value.encode() for name, value in headers.items()}

    def _body(self, records: list[bytes]) -> bytes:
        if self._format == "array":
            return b"[%s]" % b",".join(records)
        return b"\n".join([*records, b""]) if self._format else records[0]

    def _fail(self, batch: Batch, origin: str, reply: Reply, url: str) -> None:
        # An error page may well quote the path, which for a webhook is the secret.
        text = reply.body if isinstance(reply.body, str) else JsonEncoder().encode(reply.body).decode()
        path = urlsplit(url).path
        hidden = self.stage.secrets.hide(text.replace(path, "/***") if len(path) > 1 else text)
        body = reply.body if hidden == text and len(text) <= _KEPT_OF_REPLY else hidden[:_KEPT_OF_REPLY]
        message = f"{origin} answered {reply.status}: {hidden[:_SHOWN_OF_REPLY]}".removesuffix(": ")
        error = Retry(message, reply.retry_after) if reply.is_passing else Undeliverable(message)
        batch.fail_all(error, {"status_code": reply.status, "server_response": body})

    def _judge(self, batch: Batch, reply: Reply) -> dict[int, Any]:
        """Give each event its part of a 2xx answer, and let the tests fail it."""
        parts = [reply.body] * len(batch) if self._reply_items is None else read(reply.body, self._reply_items)
        if not isinstance(parts, list) or len(parts) != len(batch):
            batch.fail_all(Undeliverable(f"the answer has no list of {len(batch)} item(s) at reply_items"))
            return {}
        notes = [{"status_code": reply.status, "server_response": part} for part in parts]
        with_replies = batch.set_each("reply", parts) if self._tests else batch
        for kind, test, name in self._tests:
            for position, verdict in enumerate(test.render_batch(with_replies, if_absent=None)):
                if verdict:
                    batch.fail(position, kind(f"{name}: {str(verdict)[:_SHOWN_OF_REPLY]}"), notes[position])
        return dict(zip(batch.rows, notes, strict=True))


def _check(url: str, batch: str | None, line_before: Any, timeout: float, tests: dict[str, str | None]) -> None:
    if not url.startswith("{{"):
        try:
            origin_of(re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "1", url))
        except Undeliverable as error:
            raise ArgumentError(str(error), "url") from None
    if line_before is not None and batch != "ndjson":
        raise ArgumentError("line_before needs batch: ndjson", "line_before")
    if not timeout:
        raise ArgumentError("timeout must be above 0", "timeout")
    for name, test in tests.items():
        if test and not is_template(test):
            raise ArgumentError(f"{name} must be a template, in {{{{ }}}}", name)


def _basic(username: str | None, password: str) -> str | None:
    return None if username is None else "Basic " + b64encode(f"{username}:{password}".encode()).decode()
