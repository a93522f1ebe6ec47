"""Annotations that describe a component's arguments."""

import math
import os
import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from enum import Enum
from typing import Annotated, NamedTuple, TypeVar

from msgspec import Meta

from wishbone.actor.errors import unknown

T = TypeVar("T")


class Doc(NamedTuple):
    """What an argument means, as in `size: Annotated[int, Doc("Events in a bucket.")]`."""

    text: str


class Trait(Enum):
    PER_EVENT = "per event"
    DURATION = "duration"
    SIZE = "size"
    TIME_ZONE = "time zone"
    FIELD_PATH = "field path"


# The constructor gets templates unrendered, and passes them to `self.template`.
PerEvent = Annotated[T, Trait.PER_EVENT]
# The file may give text such as `5 minutes`; the constructor gets seconds.
Seconds = Annotated[float, Trait.DURATION]
Period = Annotated[float, Trait.DURATION, Meta(gt=0)]
# A name such as `Europe/Berlin`; `to_zone` gives the zone.
Timezone = Annotated[str, Trait.TIME_ZONE]
# The file may give text such as `10 MB`; the constructor gets bytes.
Bytes = Annotated[int, Trait.SIZE]
FieldPath = Annotated[str, Trait.FIELD_PATH]
Positive = Annotated[int, Meta(gt=0)]
Port = Annotated[int, Meta(ge=0, le=65535)]

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(?<!\d)(\d++(?:\.\d++)?|\.\d+)\s*([A-Za-z]+)(?:\s*,)?(?:\s+and\b)?\s*")


def to_seconds(value: object, more_units: Mapping[str, float] = {}) -> float:
    """Read a duration: a number of seconds, or text such as `5 minutes` and `1h30m`."""
    text, units = str(value).strip(), {**_UNITS, **more_units}
    terms = _TERM.findall(text)
    try:
        is_terms = terms and not _TERM.sub("", text)
        seconds = sum(float(number) * units[unit] for number, unit in terms) if is_terms else float(text)
    except (KeyError, ValueError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{value!r} is not a duration such as 90, '5 minutes' or '1h30m'")
    return seconds


def to_bytes(value: object) -> int:
    """Read a size: a number of bytes, or text such as `10 MB` and `1GiB`."""
    if size := re.fullmatch(r"(\d{1,99}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower()):
        power = " kmgt".index(size[2] or " ")
        if count := int(float(size[1]) * (1024 if size[3] else 1000) ** power):
            return count
    raise ValueError(f"{value!r} is not a size such as 4096, '10 MB' or '1GiB'")


def to_zone(name: str | None) -> tzinfo:
    """Return a time zone by name, or else this machine's."""
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo, available_timezones

    from tzlocal import get_localzone

    try:
        return get_localzone() if name is None else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(unknown("time zone", name or os.environ.get("TZ"), available_timezones())) from None
