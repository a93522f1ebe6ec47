"""Times as text, by Arrow's tokens."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from operator import methodcaller

from wishbone.actor.arguments import to_zone

_NUMBERS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_NUMBER = re.compile(r"(YYYY(?!Y)|MM(?!M)|DD(?![Do])|HH|mm|ss)")
_ONLY_NUMBERS = re.compile(rf"(?:{_NUMBER.pattern}|[-:/_. T])*")


def format_time(epoch: float, tokens: str, timezone: str = "UTC") -> str:
    return _formatter(tokens, timezone)(float(epoch))


@lru_cache(maxsize=256)
def _formatter(tokens: str, timezone: str) -> Callable[[float], str]:
    from arrow.formatter import DateTimeFormatter
    from arrow.util import normalize_timestamp

    zone = to_zone(None if timezone == "local" else timezone)
    write: Callable[[datetime], str] = partial(DateTimeFormatter().format, fmt=tokens)
    if _ONLY_NUMBERS.fullmatch(tokens):
        # Several times faster, for the formats that most people use.
        write = methodcaller("strftime", _NUMBER.sub(lambda token: _NUMBERS[token[0]], tokens))
    return lambda epoch: write(datetime.fromtimestamp(normalize_timestamp(epoch), zone))
