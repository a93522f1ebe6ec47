"""Batches: what queues carry, and what hot modules work on."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress, groupby, repeat
from operator import itemgetter, or_
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.envelope import IDENTITY_FIELDS, Envelope, Fields, check_write
from wishbone.actor.errors import FieldError
from wishbone.actor.event import ORIGIN, Event, Record, header_of, native_of, record_of
from wishbone.actor.identity import Children, Clones, UuidSoFar, numbers
from wishbone.actor.paths import Keys, parse_path, read_each, write, write_each
from wishbone.actor.receipt import Receipt
from wishbone.actor.values import MISSING, Finite, is_finite_atom, missing_in

Column = Sequence[Any]
Key = TypeVar("Key", bound=Hashable)


class Failure(NamedTuple):
    error: Exception
    # What the module wants under `tmp.<its name>` of the failed event.
    note: Any = MISSING


class Failures(dict[int, Failure]):
    """The failed rows of the batch in hand."""

    is_open = True


class Batch:
    """Events that travel together. Neither a batch nor its payloads are ever changed in place.

    Operations work on columns, which hold one value per event, in order. An event that an
    operation fails keeps its place, with MISSING as its result, and is left out when the
    batch is split or sent. Its neighbours are not affected.
    """

    __slots__ = ("envelope", "failures", "payloads", "rows")

    def __init__(
        self, payloads: Column, rows: Sequence[int], envelope: Envelope, failures: Failures | None = None
    ) -> None:
        self.payloads = payloads
        self.rows = rows
        self.envelope = envelope
        self.failures = failures

    @classmethod
    def of(cls, payloads: Column, receipt: Receipt, fields: Fields | None = None) -> "Batch":
        """Make new events. The payloads become the batch's, and must be left alone."""
        count = len(payloads)
        envelope = Envelope(receipt, numbers.draw(count), CURRENT_CLOCK.get().time(), fields=fields or {})
        return cls(payloads, range(count), envelope)

    @classmethod
    def new(cls, payloads: Column, fields: Fields | None = None) -> "Batch":
        """As `of`, with the receipt and TTL of what is being handled or released."""
        return cls.of(payloads, ORIGIN.get().receipt, fields).with_envelope(ttl=ORIGIN.get().ttl)

    @classmethod
    def of_natives(cls, natives: Iterable[dict[str, Any]], receipt: Receipt) -> Iterator["Batch"]:
        """Rebuild events from checked mappings, in one batch for each run with the same TTL."""
        for ttl, run in groupby(natives, itemgetter("ttl")):
            envelope = Envelope(receipt, (), 0, ttl)
            yield cls._rehoused([record_of(native, envelope) for native in run], envelope)

    @classmethod
    def gather(cls, records: Sequence[Record]) -> Iterator["Batch"]:
        """Turn single events into batches, one for each run that shares an envelope."""
        if records and (batch := cls._housed(records)):
            yield batch
            return
        for envelope, members in groupby(records, itemgetter(2)):
            run = list(members)
            yield cls._housed(run) or cls._rehoused(run, envelope)

    @classmethod
    def _housed(cls, records: Sequence[Record]) -> "Batch | None":
        """Return the events as a batch, if each still fits its own row of one envelope."""
        envelope = records[0][2]
        if records[0][3] is not None:
            return None
        rows = [row for _, row, home, header in records if home is envelope and header is None]
        return cls([record[0] for record in records], rows, envelope) if len(set(rows)) == len(records) else None

    @classmethod
    def _rehoused(cls, records: list[Record], envelope: Envelope) -> "Batch":
        """Put events into a copy of an envelope, each with the identity and fields it has now."""
        headers = [record[3] or header_of(record) for record in records]
        identities = [identity for identity, _ in headers]
        own = {row: fields for row, (_, fields) in enumerate(headers) if fields is not envelope.fields}
        return cls(
            [record[0] for record in records], range(len(records)), replace(envelope, identities=identities, own=own)
        )

    @classmethod
    def merge(cls, batches: list["Batch"]) -> "Batch":
        """Make one batch of several that `can_merge`. It takes over their shares."""
        if len(batches) == 1:
            return batches[0]
        records: list[Record] = []
        for batch in batches:
            for record in batch.records():
                identity, fields = header_of(record)
                records.append((*record[:3], (identity, {"timestamp": batch.envelope.timestamp, **fields})))
        receipts = [batch.receipt for batch in batches]
        merged = cls._rehoused(records, replace(batches[0].envelope, receipt=Receipt.covering(receipts)))
        for receipt in receipts:
            receipt.release()
        return merged

    @classmethod
    def concatenate(cls, pieces: list["Batch"]) -> "Batch":
        """Join the pieces of one batch."""
        return cls._rehoused([record for piece in pieces for record in piece.records()], pieces[0].envelope)

    def can_merge(self, other: "Batch") -> bool:
        ours, theirs = self.envelope, other.envelope
        if ours.failed_at != theirs.failed_at:
            return False
        return (ours.ttl, ours.visited, self.receipt.counted) == (theirs.ttl, theirs.visited, other.receipt.counted)

    def __len__(self) -> int:
        return len(self.payloads)

    def __iter__(self) -> Iterator[Event]:
        return map(Event.from_record, self.records())

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(self._like(self.payloads[part]), self.rows[part], self.envelope, self.failures)

    @property
    def receipt(self) -> Receipt:
        return self.envelope.receipt

    def records(self) -> Iterator[Record]:
        return zip(self.payloads, self.rows, repeat(self.envelope), repeat(None))

    def with_envelope(self, **changes: Any) -> "Batch":
        return Batch(self.payloads, self.rows, replace(self.envelope, **changes), self.failures)

    def clone(self) -> "Batch":
        """Return the same events under new identities."""
        return self.with_envelope(identities=Clones(self.envelope.identities), timestamp=CURRENT_CLOCK.get().time())

    # Failing

    def fail(self, position: int, error: Exception, note: Any = MISSING) -> None:
        """Fail one event. Its first error is the one reported."""
        if self.failures is None or not self.failures.is_open:
            raise error
        self.failures.setdefault(self.rows[position], Failure(error, note))

    def fail_all(self, error: Exception, note: Any = MISSING) -> None:
        for position in range(len(self)):
            self.fail(position, error, note)

    def healthy(self) -> "Batch":
        """Return the events that have not failed."""
        failures = self.failures
        return self.keep([row not in failures for row in self.rows]) if failures else self

    # Reading

    def get(self, path: str | None) -> Column:
        """Return each event's value at a path, or MISSING."""
        keys = parse_path(path)
        if not keys:
            return [native_of(record) for record in self.records()]
        if keys[0] != "data" and keys[0] not in IDENTITY_FIELDS and len(keys) > 1:
            envelope = self.envelope
            if envelope.own:
                values = [envelope.written_at(keys, envelope.fields_of(row)) for row in self.rows]
            else:
                values = [envelope.written_at(keys, envelope.fields)] * len(self)
            if UuidSoFar not in set(map(type, values)):
                return values
        return read_each(self.field(str(keys[0])), keys[1:])

    def require(self, path: str | None) -> Column:
        """Return each event's value at a path, failing the events that lack it."""
        values = self.get(path)
        if values is not self.payloads:
            for position in missing_in(values):
                self.fail(position, FieldError(f"the event has no field {path}"))
        return values

    def has_bulk(self) -> bool:
        envelope = self.envelope
        return any(self.field("bulk")) if envelope.own else bool(envelope.fields.get("bulk"))

    def field(self, name: str) -> Column:
        if name == "data":
            return self.payloads
        envelope = self.envelope
        if envelope.own or name == "tmp" or name in IDENTITY_FIELDS:
            return [envelope.read(name, envelope.identities[row], envelope.fields_of(row)) for row in self.rows]
        return [envelope.read(name, 0, envelope.fields)] * len(self)

    def compute(self, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """Call a function with each event's values from the columns; an error fails that event."""
        return self.collect(partial(map, function), columns)

    def collect(
        self,
        each: Callable[..., Iterator[Any]],
        columns: Sequence[Iterable[Any]],
        excused: Container[type] = (),
        instead: Any = MISSING,
    ) -> list[Any]:
        """As `compute`, for a function that loops over the columns itself.

        An error of an `excused` type fails nothing, and gives the result `instead`.
        """
        results: list[Any] = []
        rests, count = [*map(iter, columns)], len(self.payloads)
        while len(results) < count:
            try:
                # What was computed before an error stays in the list.
                results.extend(each(*rests))
                if len(results) < count:
                    raise RuntimeError("StopIteration was raised, or a column is too short")
            except Exception as error:
                if type(error) not in excused:
                    self.fail(len(results), error)
                results.append(instead if type(error) in excused else MISSING)
        return results

    # Choosing

    def take(self, positions: Sequence[int]) -> "Batch":
        if len(positions) == 1:
            return self[positions[0] : positions[0] + 1]
        if not positions:
            return self[:0]
        pick = itemgetter(*positions)
        rows = positions if self.rows == range(len(self.rows)) else pick(self.rows)
        return Batch(self._like(pick(self.payloads)), rows, self.envelope, self.failures)

    def keep(self, flags: Iterable[object]) -> "Batch":
        """Return the events whose flag is true."""
        return self.take(list(compress(range(len(self)), flags)))

    def group(self, keys: Sequence[Key]) -> dict[Key, list[int]]:
        """Return the positions of the events that have each key."""
        groups: dict[Key, list[int]] = defaultdict(list)
        for position, key in enumerate(keys):
            try:
                groups[key].append(position)
            except TypeError:
                self.fail(position, FieldError(f"expected a name, got {key!r:.80}"))
        return groups

    def split(self, keys: Sequence[Key]) -> dict[Key, "Batch"]:
        """Group the healthy events by their key, keeping their order."""
        parts = {
            key: (self if len(positions) == len(self) else self.take(positions)).healthy()
            for key, positions in self.group(keys).items()
        }
        return {key: part for key, part in parts.items() if part}

    def interleave(self, parts: Sequence["Batch"]) -> "Batch":
        """Join batches that were made from this one, in this one's order."""
        if len(parts) == 1:
            return parts[0]
        place = {row: position for position, row in enumerate(self.rows)}
        records = [record for part in parts for record in part.healthy().records()]
        return Batch._rehoused(sorted(records, key=lambda record: place[record[1]]), self.envelope)

    # Writing

    def map(self, function: Callable[[Any], Any]) -> "Batch":
        """Replace each payload by what the function returns. It must not change its argument."""
        return self._with_payloads(self.compute(function, self.payloads))

    def expand(self, lists: Column, path: str) -> "Batch":
        """Make a new event of each item in each healthy event's list: a clone with the item at a path."""
        # Trying the write first lets an event fail as a whole.
        self.set(path, None)
        failures, envelope = self.failures or Failures(), self.envelope
        lists = [() if row in failures else items for row, items in zip(self.rows, lists, strict=True)]
        items, lengths = list(chain.from_iterable(lists)), list(map(len, lists))

        def for_each_item(column: Column) -> Iterator[Any]:
            return chain.from_iterable(map(repeat, column, lengths))

        own = dict(enumerate(map(envelope.fields_of, for_each_item(self.rows)))) if envelope.own else {}
        envelope = replace(envelope, identities=Children(envelope.identities, self.rows, lengths), own=own)
        payloads = items if path == "data" else list(for_each_item(self.payloads))
        return Batch(payloads, range(len(items)), envelope).set_each(path, items)

    def edit(self, function: Callable[[Event], object]) -> "Batch":
        """Let a function change each event; this is the slow and easy way."""

        def edited(event: Event) -> Record:
            function(event)
            return event.freeze()

        records = zip(self.compute(edited, self), self.records(), strict=True)
        frozen = [before if after is MISSING else after for after, before in records]
        own = {record[1]: header_of(record)[1] for record in frozen}
        ttl = min((record[2].ttl for record in frozen), default=self.envelope.ttl)
        return self._with_payloads([record[0] for record in frozen]).with_envelope(own=own, ttl=ttl)

    def set(self, path: str, value: Any) -> "Batch":
        """Store one value in every event."""
        keys = parse_path(path)
        check_write(keys, value)
        if keys == ("ttl",):
            return self.with_envelope(ttl=value)
        if keys[0] != "data" and not self.envelope.own:
            try:
                return self.with_envelope(fields=write(self.envelope.fields, keys, value))
            except FieldError as error:
                self.fail_all(error)
                return self
        if len(keys) == 2 and keys[0] == "data" and isinstance(keys[1], str) and value is not MISSING:
            # If some payload is no mapping, the general way says which.
            with suppress(TypeError):
                patched = map(or_, self.payloads, repeat({keys[1]: value}))
                return self._with_payloads(self._like(patched) if is_finite_atom(value) else list(patched))
        return self.set_each(path, [value] * len(self))

    def set_each(self, path: str, values: Column) -> "Batch":
        """Store each event's own value. MISSING removes the field."""
        keys = parse_path(path)
        if keys == ("data",):
            return self._with_payloads(values)
        is_plain = len(keys) > 1 and len(values) == len(self) and not missing_in(values)
        if keys[:1] == ("data",):
            written = is_plain and write_each(self.payloads, keys[1:], values)
            return self._with_payloads(written or self.compute(write, self.payloads, repeat(keys[1:]), values))
        envelope = self.envelope
        before = list(map(envelope.fields_of, self.rows)) if envelope.own else [envelope.fields] * len(self)
        if is_plain and keys[0] == "tmp" and (written := write_each(before, keys, values)):
            return self.with_envelope(own=dict(zip(self.rows, written, strict=True)))
        after = self.compute(_write_field, before, repeat(keys), values)
        own = {row: fields for row, fields in zip(self.rows, after, strict=True) if fields is not MISSING}
        return self.with_envelope(own=own)

    def delete(self, path: str) -> "Batch":
        return self.set(path, MISSING)

    def _like(self, payloads: Iterable[Any]) -> Column:
        return Finite(payloads) if type(self.payloads) is Finite else list(payloads)

    def _with_payloads(self, payloads: Column) -> "Batch":
        return Batch(payloads, self.rows, self.envelope, self.failures)


def _write_field(fields: Fields, keys: Keys, value: Any) -> Any:
    check_write(keys, value)
    if keys == ("ttl",):
        raise FieldError("ttl can only be set to a fixed number")
    return write(fields, keys, value)
