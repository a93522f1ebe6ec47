from collections.abc import Iterator, Sequence
from typing import Any

from wishbone.protocol.base import MAX_ITEM_BYTES, Decoded, Decoder, oversized
from wishbone.protocol.plain import PlainEncoder


class DummyDecoder(Decoder):
    """Take each message as it is: as text if it is UTF-8, and else as bytes. A file or stream is one event."""

    takes_any_argument = True

    def stream(self) -> "WholeStream":
        return WholeStream()

    def message_parts(self, message: bytes) -> Iterator[Decoded]:
        yield Decoded([readable(message)])

    def decode_each(self, messages: Sequence[bytes]) -> list[Any]:
        return list(map(readable, messages))


class WholeStream:
    def __init__(self) -> None:
        self.number = self.unfinished_bytes = 0
        self._content = bytearray()

    @property
    def tail(self) -> bytes:
        return bytes(self._content)

    def feed(self, chunk: bytes) -> Decoded:
        self._content += chunk[: MAX_ITEM_BYTES - len(self._content)]
        self.unfinished_bytes += len(chunk)
        return Decoded([])

    def finish(self) -> Decoded:
        content, size = self.tail, self.unfinished_bytes
        self._content, self.unfinished_bytes = bytearray(), 0
        if size > MAX_ITEM_BYTES:
            return Decoded([], [oversized(1, content, MAX_ITEM_BYTES)])
        return Decoded([readable(content)] if size else [])


class DummyEncoder(PlainEncoder):
    """Write text and bytes as they are, and anything else as JSON."""

    takes_any_argument = True

    def __init__(self) -> None:
        super().__init__()


def readable(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
