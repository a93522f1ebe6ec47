"""Values and batches as MessagePack. This is a stored format: add to it, but change nothing."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from operator import index
from typing import Any
from uuid import UUID

import msgpack
from msgspec import ValidationError, convert

from wishbone.actor.batch import Batch
from wishbone.actor.envelope import TTL, Envelope
from wishbone.actor.errors import WishboneError, describe
from wishbone.actor.identity import Identity, UuidSoFar, ancestors_of
from wishbone.actor.receipt import Receipt
from wishbone.actor.store import Unstorable

# By extension code: a type that MessagePack lacks, its plain form, and the way back.
_EXTENSIONS: dict[int, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    1: (int, hex, lambda digits: int(digits, 16)),
    2: (tuple, list, tuple),
    3: (set, list, set),
    4: (frozenset, list, frozenset),
    5: (datetime, datetime.isoformat, datetime.fromisoformat),
    6: (date, date.isoformat, date.fromisoformat),
    7: (time, time.isoformat, time.fromisoformat),
    8: (timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    9: (Decimal, str, Decimal),
    10: (UUID, str, UUID),
    11: (UuidSoFar, lambda mark: mark.moment, lambda moment: UuidSoFar(index(moment))),
}
_CODES = {kind: code for code, (kind, _, _) in _EXTENSIONS.items()}
# What a subclass, such as Counter or Markup, is stored as.
_BASES = (dict, list, str, float, bytes)
_NUMBER_BYTES = 16
_ENVELOPE = tuple[float, int, tuple[str, ...]]
# Each extension inside another takes some 40 kB of the C stack, whose end would kill the process.
_MAX_EXTENSION_DEPTH = 100


class Damaged(WishboneError):
    """What was read from the store is not what was written."""


def pack(value: Any, *, or_repr: bool = False) -> bytes:
    """Encode a value. One without a stored form raises Unstorable or, with `or_repr`, becomes text."""

    def plain(odd: Any) -> Any:
        if code := _CODES.get(type(odd)):
            return msgpack.ExtType(code, pack(_EXTENSIONS[code][1](odd), or_repr=or_repr))
        for base in _BASES:
            if isinstance(odd, base):
                return str.__str__(odd) if base is str else base(odd)  # type: ignore[arg-type]
        if or_repr:
            return repr(odd)
        raise Unstorable(f"a {type(odd).__name__} cannot be stored")

    try:
        return msgpack.packb(value, default=plain, strict_types=True, unicode_errors="surrogatepass")  # type: ignore[no-any-return]
    except (ValueError, RecursionError) as error:
        raise Unstorable(str(error)) from None


def unpack(packed: bytes) -> Any:
    try:
        return msgpack.unpackb(packed, ext_hook=_HOOKS[0], strict_map_key=False, unicode_errors="surrogatepass")
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Damaged(f"a stored value cannot be read: {describe(error)}") from None


def _extended(depth: int, code: int, packed: bytes) -> Any:
    if depth == _MAX_EXTENSION_DEPTH:
        raise ValueError(f"tuples or sets are nested {depth} deep")
    plain = msgpack.unpackb(packed, ext_hook=_HOOKS[depth], strict_map_key=False, unicode_errors="surrogatepass")
    return _EXTENSIONS[code][2](plain)


_HOOKS = [partial(_extended, depth + 1) for depth in range(_MAX_EXTENSION_DEPTH)]


def pack_batch(batch: Batch, *, or_repr: bool = False) -> bytes:
    envelope = batch.envelope
    # Events often share their fields, as those of one request do; each set is stored once.
    fields = [envelope.fields_of(row) for row in batch.rows] if envelope.own else [envelope.fields]
    distinct = {id(one): one for one in fields}
    places = {key: place for place, key in enumerate(distinct)}
    columns = [
        list(batch.payloads),
        [_flat(envelope.identities[row]) for row in batch.rows],
        list(distinct.values()),
        [places[id(one)] for one in fields] if len(distinct) > 1 else [],
        envelope.timestamp,
        envelope.ttl,
        list(envelope.visited),
        envelope.has_expired,
    ]
    return pack(columns, or_repr=or_repr)


def unpack_batch(packed: bytes, receipt: Receipt) -> Batch:
    try:
        batch = _batch_of(unpack(packed), receipt)
        envelope = batch.envelope
        convert((envelope.timestamp, envelope.ttl, envelope.visited), _ENVELOPE)
    except (ValueError, TypeError, LookupError, RecursionError, ValidationError) as error:
        raise Damaged(f"a stored batch cannot be read: {describe(error)}") from None
    if type(batch.payloads) is not list or len(batch) != len(envelope.identities):  # type: ignore[arg-type]
        raise Damaged("a stored batch cannot be read: its columns differ in length")
    return batch


def _batch_of(columns: Any, receipt: Receipt) -> Batch:
    payloads, identities, fields, places, timestamp, ttl, visited, has_expired = columns
    for one in fields:
        if type(one) is not dict or ("tmp" in one and type(one["tmp"]) is not dict):
            raise TypeError("an event's fields, or its tmp, are not a mapping")
    own = {row: fields[place] for row, place in enumerate(places) if place}
    envelope = Envelope(
        receipt, list(map(_nested, identities)), timestamp, ttl, fields[0], own, tuple(visited), has_expired
    )
    return Batch(payloads, range(len(payloads)), envelope)


def _flat(identity: Identity) -> Any:
    """A number becomes bytes, and a clone the list of its ancestors and itself."""
    if isinstance(identity, int):
        return identity.to_bytes(_NUMBER_BYTES)
    parts = []
    while isinstance(identity, tuple):
        identity, last = identity
        parts.append(_flat(last))
    return [_flat(identity), *reversed(parts)] if parts else identity


def _nested(flat: Any) -> Identity:
    if type(flat) is bytes and len(flat) == _NUMBER_BYTES:
        return int.from_bytes(flat)
    if type(flat) is str:
        return flat
    if type(flat) is not list:
        raise TypeError("an identity is not a number, a UUID or a list of those")
    identity, *branches = map(_nested, flat)
    for branch in branches:
        if type(branch) is tuple:
            raise TypeError("a clone has two parents")
        identity = identity, branch  # type: ignore[assignment]
    if len(branches) > TTL:
        # So long a line may be too deep to give UUIDs, which must show now and not in some module.
        ancestors_of((identity, ""))
    return identity
