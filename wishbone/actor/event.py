"""One event, as per-event code sees it."""

import time
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from msgspec.structs import replace

from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.envelope import IDENTITY_FIELDS, NATIVE_FIELDS, Envelope, Fields, check_native, check_write
from wishbone.actor.errors import FieldError
from wishbone.actor.identity import Identity, UuidSoFar, identity_from, numbers
from wishbone.actor.paths import Keys, parse_path, read, write
from wishbone.actor.receipt import UNWATCHED
from wishbone.actor.values import ATOMS, MISSING, copy_value

# An event that nobody can change: its data, row and envelope, and its identity and
# fields where those are not the envelope's.
Record = tuple[Any, int, Envelope, tuple[Identity, Fields] | None]

_NOT_IN_FIELDS = IDENTITY_FIELDS | {"data", "ttl"}
_NO_ORIGIN = Envelope(UNWATCHED, (), time.time())
# The envelope of what is being handled; a new event inherits its receipt and TTL.
ORIGIN: ContextVar[Envelope] = ContextVar("origin", default=_NO_ORIGIN)


class Event:
    """A payload in `data`, and the fields that describe it.

    Change an event freely. It copies a field when you first touch it and again when you
    send it, so a change never reaches another branch or an event already sent.
    """

    __slots__ = ("_record", "_touched")

    _record: Record
    _touched: Fields | None

    def __init__(self, data: Any = None) -> None:
        fields = {"timestamp": CURRENT_CLOCK.get().time()}
        self._record = None, 0, ORIGIN.get(), (numbers.one(), fields)
        self._touched = {"data": data}

    @classmethod
    def from_record(cls, record: Record) -> "Event":
        event: Event = Blank()
        event._record = record
        event._touched = None
        return event

    @classmethod
    def from_native(cls, native: Any) -> "Event":
        """Rebuild an event from the mapping that `to_native` gives."""
        check_native(native)
        native = copy_value(native)
        return cls.from_record(record_of(native, replace(ORIGIN.get(), ttl=native["ttl"], visited=())))

    @classmethod
    def bulk_of(cls, members: Iterable["Event"]) -> "Event":
        """Make one bulk event that carries the given ones whole."""
        event = cls([member.to_native() for member in members])
        event.set("bulk", True)
        return event

    @property
    def data(self) -> Any:
        touched = self._touched
        if touched is None:
            data = self._record[0]
            if type(data) not in ATOMS:
                data = copy_value(data)
                self._touched = {"data": data}
            return data
        return self._touch("data")

    @data.setter
    def data(self, data: Any) -> None:
        if self._touched is None:
            self._touched = {"data": data}
        else:
            self._touched["data"] = data

    @property
    def tmp(self) -> dict[str, Any]:
        """Notes by module name."""
        return self._touch("tmp")  # type: ignore[no-any-return]

    @property
    def errors(self) -> dict[str, Any]:
        """By module name: the line, type and message of the error that failed the event."""
        return self._touch("errors")  # type: ignore[no-any-return]

    @property
    def tags(self) -> list[Any]:
        return self._touch("tags")  # type: ignore[no-any-return]

    @property
    def uuid(self) -> str:
        return str(self.peek("uuid"))

    @property
    def timestamp(self) -> float:
        return float(self.peek("timestamp"))

    @property
    def ttl(self) -> int:
        return int(self.peek("ttl"))

    @property
    def bulk(self) -> bool:
        return bool(self.peek("bulk"))

    def has(self, path: str) -> bool:
        keys = parse_path(path)
        return not keys or self._peek_at(keys) is not MISSING

    def get(self, path: str | None = "data", default: Any = MISSING) -> Any:
        """Return the value at a path. Without a default, an absent one raises FieldError."""
        keys = parse_path(path)
        if not keys:
            return self.to_native()
        is_plain_read = self._touched is None and keys[0] == "data"
        value = read(self._record[0], keys[1:]) if is_plain_read else self._peek_at(keys)
        if value is MISSING:
            if default is MISSING:
                raise FieldError(f"the event has no field {path}")
            return default
        return value if type(value) in ATOMS else read(self._touch(str(keys[0])), keys[1:])

    def set(self, path: str, value: Any) -> None:
        """Store a value at a path, creating absent parents."""
        keys = parse_path(path)
        check_write(keys, value)
        name = str(keys[0])
        if len(keys) > 1:
            value = write(self._touch(name), keys[1:], value, in_place=True)
        if self._touched is None:
            self._touched = {}
        self._touched[name] = value

    def delete(self, path: str) -> None:
        self.set(path, MISSING)

    def clone(self) -> "Event":
        """Return an independent copy, with a new UUID and timestamp."""
        clone = self.derive(self.peek("data"))
        clone.set("timestamp", CURRENT_CLOCK.get().time())
        return clone

    def derive(self, data: Any) -> "Event":
        """Return a new event that holds a copy of `data` and this one's other fields."""
        touched = self._touched
        record = self._record if touched is None or touched.keys() == {"data"} else self.freeze()
        identity, fields = header_of(record)
        data = data if type(data) in ATOMS else copy_value(data)
        return Event.from_record((data, record[1], record[2], ((identity, numbers.one()), fields)))

    def answer(self, data: Any, is_first: bool) -> "Event":
        """As `derive`, but the first answer takes the place of an unchanged event, as a function's result does."""
        if not is_first:
            return self.derive(data)
        _, row, envelope, header = self._record
        return Event.from_record((data if type(data) in ATOMS else copy_value(data), row, envelope, header))

    def members(self) -> list["Event"]:
        """Return the events inside a bulk event."""
        if not self.bulk:
            raise FieldError("not a bulk event")
        return [self.from_native(member) for member in self.data]

    def to_native(self) -> dict[str, Any]:
        """Return a copy of the whole event as a mapping."""
        return copy_value(native_of(self.freeze()))  # type: ignore[no-any-return]

    def peek(self, name: str) -> Any:
        """Return a top-level field, or MISSING, without copying it. It must not be changed."""
        if self._touched is not None and name in self._touched:
            return self._touched[name]
        record = self._record
        return record[0] if name == "data" else record[2].read(name, *header_of(record))

    def freeze(self) -> Record:
        """Return the event as it is now, safe from later changes."""
        if self._touched is None:
            return self._record
        data, row, envelope, header = self._record
        if len(self._touched) == 1 and "data" in self._touched:
            return copy_value(self._touched["data"]), row, envelope, header
        changes = copy_value(self._touched)
        data = changes.pop("data", data)
        if (ttl := changes.pop("ttl", envelope.ttl)) != envelope.ttl:
            envelope = replace(envelope, ttl=ttl)
        identity, fields = header_of(self._record)
        fields = {name: value for name, value in (fields | changes).items() if value is not MISSING}
        return data, row, envelope, (identity, fields)

    def _peek_at(self, keys: Keys) -> Any:
        if self._touched is None and keys[0] == "tmp" and len(keys) > 1:
            value = self._record[2].written_at(keys, header_of(self._record)[1])
            if type(value) is not UuidSoFar:
                return value
        return read(self.peek(str(keys[0])), keys[1:])

    def _touch(self, name: str) -> Any:
        if self._touched is None:
            self._touched = {}
        if name not in self._touched:
            self._touched[name] = copy_value(self.peek(name))
        return self._touched[name]

    def __repr__(self) -> str:
        return f"Event({self.peek('data')!r})"


class Blank(Event):
    """An event to be filled in, which is made without running any Python code."""

    __slots__ = ()
    __init__ = object.__init__


def header_of(record: Record) -> tuple[Identity, Fields]:
    _, row, envelope, header = record
    return header or (envelope.identities[row], envelope.fields_of(row))


def record_of(native: dict[str, Any], envelope: Envelope) -> Record:
    identity = identity_from([*map(str, native["uuid_previous"]), native["uuid"]])
    fields = {name: value for name, value in native.items() if name not in _NOT_IN_FIELDS}
    return native["data"], 0, envelope, (identity, fields)


def native_of(record: Record) -> dict[str, Any]:
    """Return the whole event as a mapping that shares its values with the record."""
    identity, fields = header_of(record)
    read_field = record[2].read
    native = {name: read_field(name, identity, fields) for name in NATIVE_FIELDS | fields}
    native["data"] = record[0]
    return native
