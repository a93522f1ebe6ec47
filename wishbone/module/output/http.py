from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, PerEvent, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable
from wishbone.actor.paths import parse_path, read
from wishbone.actor.values import as_key
from wishbone.module.output.base import Members, OutputModule
from wishbone.module.requests import RequestingModule, Target
from wishbone.protocol.json import JsonEncoder
from wishbone.transport.http_client import Reply

_SHOWN_OF_VERDICT = 300
_TOO_LARGE = 413

# By row, what goes to `tmp.<module>`.
Notes = dict[int, Any]


class Http(RequestingModule, OutputModule):
    """Send events over HTTP, on connections that are kept alive.

    An event is delivered by a 2xx answer. No answer, 408, 425, 429 and 5xx other than 501 and 505
    are retried, no sooner than `Retry-After` asks; any other status fails the event. Either way
    `tmp.<module>` gets `status_code` and `server_response`, which is JSON if it can be, or else text.
    `Content-Type` follows the protocol. Logs and errors show a URL's host, never its path.

    A batch holds the events that are waiting, so none waits for it to fill. One that is answered
    with 413 is sent again in halves. `fail_if` and `retry_if` see an event's fields and `reply`,
    which is that event's part of the answer. A field that is absent makes them false.

    ```yaml
    module: output.http
    arguments: {url: "${API_URL}/events", token: "${API_TOKEN}", batch: ndjson}
    ```
    """

    allows_streams = True

    def __init__(
        self,
        actor_config: ActorConfig,
        method: Annotated[PerEvent[str], Doc("The method.")] = "POST",
        batch: Annotated[Literal["array", "ndjson"] | None, Doc("Send many events a request, as JSON.")] = None,
        batch_size: Annotated[Positive, Doc("The most events in a batch.")] = 500,
        line_before: Annotated[
            PerEvent[Any], Doc("In NDJSON, a value to put before each event, such as a bulk action.")
        ] = None,
        reply_items: Annotated[
            FieldPath | None,
            Doc("The path in the answer of a list with an item for each event; `.` is the answer itself."),
        ] = None,
        fail_if: Annotated[
            PerEvent[str | None], Doc("Fail an event of a 2xx answer if this gives something, which is the reason.")
        ] = None,
        retry_if: Annotated[
            PerEvent[str | None], Doc("As `fail_if`, but try the event again. It is asked first.")
        ] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, method=method, **common)
        if line_before is not None and batch != "ndjson":
            raise ArgumentError("line_before needs batch: ndjson", "line_before")
        if batch:
            self.encoder = actor_config.protocol or JsonEncoder()
        self._format = batch
        self.batch_size = batch_size if batch else 1
        self._line_before = None if line_before is None else self.template(line_before, "line_before")
        self._reply_items = None if reply_items is None else parse_path(reply_items)
        tests = (Retry, retry_if, "retry_if"), (Undeliverable, fail_if, "fail_if")
        self._tests = [(kind, self.expression(test, name), name) for kind, test, name in tests if test]

    def consume_batch(self, batch: Batch) -> Batch:
        values, targets = self.values(batch), self.targets(batch)
        records = batch.compute(self._record, values)
        if self._line_before:
            records = batch.compute(self._after_line, self._line_before.render_batch(batch), records)
        outgoing = batch.set_each("data", records)
        target_by_row = dict(zip(batch.rows, targets, strict=True))
        notes: Notes = {}
        for positions in batch.group(
            [None] * len(batch) if self.has_fixed_target else batch.compute(as_key, targets)
        ).values():
            if part := batch.take(positions).healthy():
                bodies = list(outgoing.take(positions).healthy().payloads)
                notes |= self._send(part, bodies, target_by_row[part.rows[0]], self._content_type(values[0]))
        if not self.success_port.is_routed:
            return batch
        return batch.set_each(f"tmp.{self.name}", [notes.get(row, {}) for row in batch.rows])

    def _record(self, value: Any) -> bytes:
        if self._format == "array" and type(value) is Members:
            return b",".join(map(self.encoder.encode, value))
        return self.encode_value(value) if self._format else self.encode_message(value)

    def _after_line(self, line: Any, record: bytes) -> bytes:
        return b"%s\n%s" % (self.encoder.encode(line), record)

    def _content_type(self, value: Any) -> str:
        if self._format:
            return "application/json" if self._format == "array" else "application/x-ndjson"
        is_bulk = type(value) is Members
        kind = self.encoder.content_type(next(iter(value), "") if is_bulk else value)
        return "application/x-ndjson" if is_bulk and kind == "application/json" else kind

    def _send(self, batch: Batch, records: list[bytes], target: Target, content_type: str) -> Notes:
        """Make one request, and fail the events that it did not deliver."""
        if self._format == "array":
            body = b"[%s]" % b",".join(records)
        else:
            body = b"\n".join([*records, b""]) if self._format else records[0]
        try:
            reply = self.request(target, body, content_type)
        except (Retry, Undeliverable) as error:
            batch.fail_all(error)
            return {}
        if reply.status == _TOO_LARGE and (half := len(batch) // 2):
            first = self._send(batch[:half], records[:half], target, content_type)
            return first | self._send(batch[half:], records[half:], target, content_type)
        if not reply.is_ok:
            batch.fail_all(*self.refusal(target, reply))
            return {}
        return self._judge(batch, reply)

    def _judge(self, batch: Batch, reply: Reply) -> Notes:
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
                    batch.fail(position, kind(f"{name}: {str(verdict)[:_SHOWN_OF_VERDICT]}"), notes[position])
        return dict(zip(batch.rows, notes, strict=True))
