"""Giving types to fields that were read as text."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.errors import ArgumentError, unknown

Types = Annotated[
    dict[str, str],
    Doc(
        "By field: `int`, `float`, `bool`, or for epoch seconds `timestamp` (ISO 8601) or a format such as `%d/%m/%Y`."
    ),
]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# What logs and tables write for a value that is not there.
_ABSENT = ("", "-")
_DAY = 86400


class Typing:
    def __init__(self, types: dict[str, str], zone: tzinfo = UTC) -> None:
        named: dict[str, Callable[[str], Any]] = {
            "int": int,
            "float": _float,
            "bool": lambda text: _BOOLEANS[text.lower()],
        }
        named["timestamp"] = lambda text: _epoch(datetime.fromisoformat(text), zone)
        self._converters = []
        for name, kind in types.items():
            if kind not in named and "%" not in kind:
                raise ArgumentError(unknown("type", kind, named), "types", name)
            if kind not in named and not _is_time_format(kind):
                raise ArgumentError(f"{kind!r} has a code twice, or one that strptime cannot read", "types", name)
            self._converters.append((name, kind, named.get(kind) or partial(parse_time, pattern=kind, zone=zone)))

    def apply(self, record: dict[str, Any]) -> dict[str, Any]:
        """Convert a record's fields in place, or raise ValueError."""
        for name, kind, convert in self._converters:
            if (text := record.get(name)) is not None:
                try:
                    record[name] = None if (bare := text.strip()) in _ABSENT else convert(bare)
                except (ValueError, KeyError, OverflowError):
                    expected = kind if "%" in kind else f"a valid {kind}"
                    hint = "; unless it is ISO 8601, give a format such as %d/%m/%Y" * (kind == "timestamp")
                    raise ValueError(f"{name} is {text!r:.80}, which is not {expected}{hint}") from None
        return record


def parse_time(text: str, pattern: str, zone: tzinfo) -> float:
    """Return epoch seconds. A time without a year, as syslog writes, is the latest that is not in the future."""
    if any(code in pattern for code in ("%Y", "%y", "%G", "%c", "%x")):
        return _epoch(datetime.strptime(text, pattern), zone)
    latest = CURRENT_CLOCK.get().time() + _DAY
    this_year = datetime.fromtimestamp(latest, zone).year
    # Four years back, for the 29th of February.
    for year in range(this_year, this_year - 5, -1):
        with suppress(ValueError):
            if (epoch := _epoch(datetime.strptime(f"{year} {text}", f"%Y {pattern}"), zone)) <= latest:
                return epoch
    raise ValueError(f"{text!r} does not match {pattern}")


def _is_time_format(pattern: str) -> bool:
    try:
        parse_time(datetime(2001, 1, 1, tzinfo=UTC).strftime(pattern), pattern, UTC)
    except (ValueError, re.error):
        return False
    return True


def _epoch(moment: datetime, zone: tzinfo) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def _float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number
