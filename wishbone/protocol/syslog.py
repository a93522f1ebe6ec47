import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Timezone, to_zone
from wishbone.actor.values import MISSING
from wishbone.protocol.base import Decoded, oversized
from wishbone.protocol.delimited import BYTE_ORDER_MARK, DelimitedDecoder, DelimitedStream
from wishbone.protocol.types import parse_time

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ELEMENT = rf'\[[^\s\]="]++(?: [^\s\]="]++={_QUOTED})*+\]'
_RFC_5424 = re.compile(rf"1 (\S+) (\S+) (\S+) (\S+) (\S+) (-|(?:{_ELEMENT})++)(?: (.*))?", re.DOTALL)
_RFC_3164 = re.compile(
    r"(?P<time>[A-Z][a-z]{2} +\d{1,2} \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\S++) (?:(?P<host>\S*[^\s:]) )?"
    r"(?:(?P<app>[^\s:\[]++)(?:\[(?P<pid>[^\]\s]++)\])?: ?)?(?P<message>.*)",
    re.DOTALL,
)
_PRIORITY = re.compile(r"<(\d{1,3})>")
_PARAMETER = re.compile(rf' ([^\s\]="]++)=({_QUOTED})')
_COUNT = re.compile(rb"\s{0,100}+(\d{1,9}) (?=<)")
_MAY_BECOME_COUNT = re.compile(rb"\s{0,100}+(?:\d{1,9} ?)?")
_MAX_PRIORITY = 191


class SyslogDecoder(DelimitedDecoder):
    """Read syslog messages, of RFC 5424 or RFC 3164.

    Each gives `facility`, `severity`, `time` (epoch seconds), `host`, `app`, `pid`, `message_id`,
    `structured` and `message`; what a message lacks is null. Lines of a log file, which have no
    priority, are read too. A stream may end its messages with newlines, or count their bytes.
    """

    def __init__(
        self,
        timezone: Annotated[Timezone | None, Doc("Of times that name none. By default, this machine's.")] = None,
        **framing: Any,
    ) -> None:
        super().__init__(**framing)
        self._zone = to_zone(timezone)

    def stream(self) -> "SyslogStream":
        return SyslogStream(self)

    def decode(self, text: str) -> Any:
        if not (text := text.rstrip("\r\n\0")) or text.isspace():
            return MISSING
        record: dict[str, Any] = dict.fromkeys(
            ("facility", "severity", "time", "host", "app", "pid", "message_id", "structured")
        )
        if (priority := _PRIORITY.match(text)) and int(priority[1]) <= _MAX_PRIORITY:
            record["facility"], record["severity"] = divmod(int(priority[1]), 8)
            text = text[priority.end() :]
        if modern := _RFC_5424.fullmatch(text):
            time, host, app, pid, message_id, structured = (
                None if part == "-" else part for part in modern.groups()[:6]
            )
            record |= {
                "time": time and self._time(time),
                "host": host,
                "app": app,
                "pid": pid,
                "message_id": message_id,
            }
            message = (modern[7] or "").removeprefix(BYTE_ORDER_MARK)
            return record | {"structured": structured and _structured(structured), "message": message}
        if classic := _RFC_3164.fullmatch(text):
            return record | classic.groupdict() | {"time": self._time(classic["time"])}
        if record["severity"] is None:
            raise ValueError("not a syslog message: it starts with neither a priority nor a time")
        return record | {"message": text}

    def _time(self, text: str) -> float | None:
        with suppress(ValueError):
            if not text[0].isdigit():
                return parse_time(text, "%b %d %H:%M:%S", self._zone)
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        raise ValueError(f"{text!r} is not a time")


def _structured(text: str) -> dict[str, dict[str, str]]:
    return {
        re.split(r"[ \]]", element[1:], maxsplit=1)[0]: {
            name: re.sub(r'\\(["\\\]])', r"\1", quoted[1:-1]) for name, quoted in _PARAMETER.findall(element)
        }
        for element in re.findall(_ELEMENT, text)
    }


class SyslogStream:
    """Takes counted messages for as long as they come, as RFC 6587 has them, and lines from then on."""

    def __init__(self, decoder: SyslogDecoder) -> None:
        self._decoder = decoder
        self._lines = DelimitedStream(decoder)
        self._counted: bytearray | None = bytearray()
        self._to_skip = 0

    @property
    def number(self) -> int:
        return self._lines.number

    @number.setter
    def number(self, number: int) -> None:
        self._lines.number = number

    @property
    def unfinished_bytes(self) -> int:
        return self._lines.unfinished_bytes if self._counted is None else len(self._counted)

    @property
    def tail(self) -> bytes:
        return self._lines.tail if self._counted is None else bytes(self._counted)

    def feed(self, chunk: bytes) -> Decoded:
        if (buffer := self._counted) is None:
            return self._lines.feed(chunk)
        buffer += chunk[self._to_skip :]
        self._to_skip = max(self._to_skip - len(chunk), 0)
        parts = []
        while count := _COUNT.match(buffer):
            start, size = count.end(), int(count[1])
            if size <= self._decoder.buffer_size and len(buffer) < start + size:
                break
            self.number += 1
            if size > self._decoder.buffer_size:
                parts.append(
                    Decoded([], [oversized(self.number, bytes(buffer[: start + 1]), self._decoder.buffer_size)])
                )
                self._to_skip = max(start + size - len(buffer), 0)
            else:
                parts.append(self._decoder.decode_pieces([bytes(buffer[start : start + size])], self.number))
            del buffer[: start + size]
        if not count and not _MAY_BECOME_COUNT.fullmatch(buffer):
            self._counted = None
            parts.append(self._lines.feed(bytes(buffer)))
        return Decoded.joined(parts)

    def finish(self) -> Decoded:
        rest, self._counted = bytes(self._counted or b""), None
        return Decoded.joined([self._lines.feed(rest), self._lines.finish()])
