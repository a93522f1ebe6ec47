"""Mends the frames of a delivery that py-amqp cannot read.

It takes properties and routing keys for UTF-8, which a broker does not enforce. Its error would end
the connection, and the same delivery would end the next.
"""

import struct
from collections.abc import Callable
from typing import Any

from wishbone.actor.errors import describe

_CONTENT_HEADER, _DELIVER = 2, (60, 60)
# Where the flags stand in a content header, and those of the first three properties.
_FLAGS_AT = 12
_CONTENT_TYPE, _CONTENT_ENCODING, _HEADERS = 0x8000, 0x4000, 0x2000
_TO_ASCII = bytes(range(128)) + b"?" * 128


def lenient_frame_handler(library: Any, connection: Any, on_method: Callable[..., Any]) -> Callable[..., Any]:
    def on_mended_method(channel: int, method: tuple[int, int], arguments: bytes, content: Any) -> None:
        try:
            on_method(channel, method, arguments, content)
        except UnicodeDecodeError:
            if method != _DELIVER:
                raise
            on_method(channel, method, _with_ascii_key(arguments), content)

    on_frame = library.method_framing.frame_handler(connection, on_mended_method)

    def on_mended_frame(frame: tuple[int, int, bytes]) -> Any:
        try:
            return on_frame(frame)
        except _unreadable(library):
            kind, channel, content = frame
            if kind != _CONTENT_HEADER:
                raise
            return on_frame((kind, channel, _with_headers_only(library, content)))

    return on_mended_frame


def _unreadable(library: Any) -> tuple[type[Exception], ...]:
    return ValueError, OverflowError, OSError, IndexError, RecursionError, struct.error, library.FrameSyntaxError


def _with_ascii_key(arguments: bytes) -> bytes:
    """The key comes last: after the method, the consumer's tag, nine fixed bytes and the exchange."""
    at = _after_text(arguments, _after_text(arguments, 4) + 9) + 1
    return arguments[:at] + arguments[at:].translate(_TO_ASCII)


def _with_headers_only(library: Any, content: bytes) -> bytes:
    """No other property reaches an event."""
    flags, at = int.from_bytes(content[_FLAGS_AT : _FLAGS_AT + 2], "big"), _FLAGS_AT + 2
    for flag in _CONTENT_TYPE, _CONTENT_ENCODING:
        if flags & flag:
            at = _after_text(content, at)
    table = content[at:]
    try:
        if flags & _HEADERS:
            library.serialization.loads("F", table, 0)
    except _unreadable(library) as error:
        table = library.serialization.dumps("F", [{"unreadable": describe(error)}])
    return content[:_FLAGS_AT] + struct.pack(">H", flags & _HEADERS) + table


def _after_text(content: bytes, at: int) -> int:
    return at + 1 + int.from_bytes(content[at : at + 1])
