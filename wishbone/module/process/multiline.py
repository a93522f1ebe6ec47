from collections import OrderedDict
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Struct

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError
from wishbone.actor.hold import Hold
from wishbone.actor.keyed import MAX_KEYS, Key
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import kind_of
from wishbone.module.keys import keys_of
from wishbone.module.patterns import compile_patterns


class _Open(Struct):
    """A record that may still get lines."""

    first: Batch
    lines: list[str]
    hold: Hold
    touched: float = 0


class Multiline(ProcessModule):
    """Join the lines of a record, such as a stack trace, into one event: its first, with all the text.

    Lines of different files and connections are never mixed. A record is sent when the next one
    starts, after `timeout` without a line, and when the router stops.

    ```yaml
    module: process.multiline
    arguments: {start: '^\\d{4}-\\d\\d-\\d\\d'}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        start: Annotated[str | None, Doc("A regex that is found in the first line of each record.")] = None,
        continuation: Annotated[str | None, Doc("Or one that is found in each further line, such as `^\\s`.")] = None,
        timeout: Annotated[Seconds, Doc("How long to wait for another line; 0 is for ever.")] = 1,
        separator: Annotated[str, Doc("What goes between the lines.")] = "\n",
        max_lines: Annotated[Positive, Doc("A longer record is sent in parts.")] = 1000,
        key: Annotated[
            PerEvent[str | None],
            Doc("A field path or a template that tells sources apart, instead of the input's `path` and `peer`."),
        ] = None,
        max_keys: Annotated[
            Positive, Doc("The most records to keep open; past it, the stalest is sent early.")
        ] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        if (start is None) == (continuation is None):
            raise ArgumentError("give either start or continuation")
        self._marks_start = start is not None
        [self._pattern] = compile_patterns(start or continuation or "", "start" if start else "continuation")
        self._timeout, self._separator, self._max_lines, self._max_keys = timeout, separator, max_lines, max_keys
        self.needs_to_see = "whole sources" if key is None else "all"
        self._keys_of = _sources if key is None else self.selector(key, "key")
        self._open: OrderedDict[Key, _Open] = OrderedDict()
        self._timer = self.timer(self._send_stale)

    def consume_batch(self, batch: Batch) -> None:
        if set(map(type, batch.payloads)) != {str}:
            batch.compute(_check_text, batch.payloads)
        for key, part in batch.split(keys_of(batch, self._keys_of(batch))).items():
            self._take(key, part)
        if self._timeout and not self._timer.is_running:
            self._timer.start(self._timeout)

    def _take(self, key: Key, batch: Batch) -> None:
        """Finish the open record, send those that lie wholly in the batch, and keep the last one open."""
        record, lines = self._open.pop(key, None), batch.payloads
        starts, length = [], len(record.lines) if record else self._max_lines
        for position, line in enumerate(lines):
            if length == self._max_lines or bool(self._pattern.search(line)) == self._marks_start:
                starts.append(position)
                length = 0
            length += 1
        if record:
            continued = batch[: starts[0] if starts else None]
            record.lines += continued.payloads
            record.hold.add(continued)
        if starts:
            if record:
                self._send(record)
            texts = [self._separator.join(lines[start:end]) for start, end in pairwise(starts)]
            self.outbox.send_batch(batch.take(starts[:-1]).set_each("data", texts))
            last = batch[starts[-1] :]
            record = _Open(last[:1], list(last.payloads), self.hold(last))
        assert record
        record.touched = self.actor.unblocked_time()
        self._open[key] = record
        if len(self._open) > self._max_keys:
            self._send(self._open.popitem(last=False)[1])

    def flush(self) -> None:
        while self._open:
            self._send(self._open.popitem(last=False)[1])

    def _send_stale(self) -> None:
        while self._open:
            remaining = next(iter(self._open.values())).touched + self._timeout - self.actor.unblocked_time()
            if remaining > 1e-6:
                self._timer.start(remaining)
                return
            self._send(self._open.popitem(last=False)[1])

    def _send(self, record: _Open) -> None:
        with record.hold as cover:
            self.outbox.send_batch(
                record.first.set("data", self._separator.join(record.lines)).with_envelope(receipt=cover)
            )


def _check_text(line: object) -> None:
    if not isinstance(line, str):
        raise FieldError(f"data is {kind_of(line)}, not a line of text")


def _sources(batch: Batch) -> list[Any]:
    def source(fields: dict[str, Any]) -> str:
        notes = (note for note in fields.get("tmp", {}).values() if isinstance(note, dict))
        return str(
            next(
                (
                    [note.get(name) for name in ("path", "peer", "peer_port")]
                    for note in notes
                    if "path" in note or "peer" in note
                ),
                "",
            )
        )

    envelope = batch.envelope
    return (
        [source(envelope.fields_of(row)) for row in batch.rows]
        if envelope.own
        else [source(envelope.fields)] * len(batch)
    )
