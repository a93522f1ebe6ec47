"""Everything about a batch's events except their data."""

from typing import Any, Final

from msgspec import Struct

from wishbone.actor.errors import FieldError
from wishbone.actor.identity import Identities, Identity, UuidSoFar, ancestors_of, uuid_of
from wishbone.actor.paths import Keys, read
from wishbone.actor.receipt import Receipt
from wishbone.actor.values import MISSING, kind_of

Fields = dict[str, Any]

TTL: Final = 254
NATIVE_FIELDS: Final = {
    "data": object,
    "uuid": str,
    "uuid_previous": list,
    "timestamp": float,
    "ttl": int,
    "cloned": bool,
    "bulk": bool,
    "tmp": dict,
    "errors": dict,
    "tags": list,
}
IDENTITY_FIELDS: Final = frozenset({"uuid", "uuid_previous", "cloned"})
_UNKNOWN: Final = UuidSoFar(0)


class Envelope(Struct, frozen=True, eq=False):
    """Shared by the batches cut from one batch, which find their events in it by row.

    Nothing in it is ever changed in place.
    """

    receipt: Receipt
    identities: Identities
    timestamp: float
    ttl: int = TTL
    # Top-level fields that differ from a new event's. A row in `own` has those instead.
    fields: Fields = {}
    own: dict[int, Fields] = {}
    # The modules passed, each of which has an entry in `tmp`.
    visited: tuple[str, ...] = ()
    has_expired: bool = False
    # The queues at which these events failed before, and so are kept already.
    failed_at: frozenset[str] = frozenset()

    def fields_of(self, row: int) -> Fields:
        return self.own.get(row, self.fields)

    def read(self, name: str, identity: Identity, fields: Fields) -> Any:
        """Return one event's top-level field, or MISSING. The caller must not change it."""
        match name:
            case "tmp":
                return self._tmp(identity, fields)
            case "uuid":
                return uuid_of(identity)
            case "uuid_previous":
                return ancestors_of(identity)
            case "cloned":
                return isinstance(identity, tuple)
            case "ttl":
                return self.ttl
            case "timestamp":
                return fields.get(name, self.timestamp)
        if name in fields:
            return fields[name]
        return NATIVE_FIELDS[name]() if name in NATIVE_FIELDS else MISSING

    def written_at(self, keys: Keys, fields: Fields) -> Any:
        """Return what a path below a top-level field leads to, without making that field.

        Where the answer needs the event's identity, or a module's note as a whole, return a UuidSoFar.
        """
        value = read(fields, keys)
        is_note = len(keys) == 2 and keys[0] == "tmp" and (type(value) is dict or keys[1] in self.visited)
        return _UNKNOWN if is_note else value

    def _tmp(self, identity: Identity, fields: Fields) -> Fields:
        tmp: Fields = {name: {} for name in self.visited}
        for name, note in fields.get("tmp", {}).items():
            if type(note) is dict and UuidSoFar in map(type, note.values()):
                note = {k: v.resolve(identity) if type(v) is UuidSoFar else v for k, v in note.items()}
            tmp[name] = note
        return tmp


def check_target(keys: Keys) -> None:
    """Refuse a path that no value may be written to."""
    if not keys:
        raise FieldError("the whole event cannot be written; name a field such as data")
    if keys[0] in IDENTITY_FIELDS:
        raise FieldError(f"{keys[0]} cannot be changed")
    if len(keys) > 1 and keys[0] in ("timestamp", "ttl", "bulk"):
        raise FieldError(f"{keys[0]} has no fields")


def check_write(keys: Keys, value: Any) -> None:
    """Refuse a write, or the removal that MISSING stands for, that would spoil the event."""
    check_target(keys)
    if len(keys) == 1 and (kind := NATIVE_FIELDS.get(str(keys[0]))):
        if value is MISSING:
            raise FieldError(f"{keys[0]} cannot be deleted")
        if not isinstance(value, (int, float) if kind is float else kind):
            raise FieldError(f"{keys[0]} must be {kind_of(kind())}, not {kind_of(value)}")


def check_native(native: object) -> None:
    if not isinstance(native, dict):
        raise FieldError(f"a native event is a mapping, not {kind_of(native)}")
    for name, kind in NATIVE_FIELDS.items():
        value = native.get(name, MISSING)
        if value is MISSING or not isinstance(value, kind):
            raise FieldError(f"not a native event: {name} is {kind_of(value)}")
