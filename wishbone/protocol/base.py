"""What every decoder and encoder offers."""

from collections.abc import Iterable, Iterator, Sequence
from mmap import ACCESS_READ, mmap
from typing import Any, BinaryIO, ClassVar, NamedTuple, Protocol

# Enough to spread the cost of a batch thin, and little enough to stay in the processor's cache.
CHUNK_BYTES = 192 * 1024
# The longest line or message that a decoder takes, unless its `buffer_size` says otherwise.
MAX_ITEM_BYTES = 16 * 1024 * 1024
# How much of an oversized item its failed event keeps.
KEPT_OF_OVERSIZED = 1024


class Reject(NamedTuple):
    """A piece of input that gave no payload. Its number counts lines, or items."""

    number: int
    raw: Any
    reason: str
    is_whole: bool = True
    # For `tmp.<module>`, if it is not that of the events beside it.
    note: dict[str, Any] | None = None


class Decoded(NamedTuple):
    payloads: list[Any]
    rejects: Sequence[Reject] = ()

    @classmethod
    def joined(cls, parts: Iterable["Decoded"]) -> "Decoded":
        payloads: list[Any] = []
        rejects: list[Reject] = []
        for part in parts:
            payloads += part.payloads
            rejects += part.rejects
        return cls(payloads, rejects)


class Stream(Protocol):
    """Decodes one file or connection. Any way of cutting it into chunks gives the same result."""

    # How many lines or items have ended.
    number: int

    @property
    def unfinished_bytes(self) -> int:
        """How many of the bytes fed so far belong to an item that has not ended."""

    @property
    def tail(self) -> bytes:
        """Those bytes, or their start."""

    def feed(self, chunk: bytes) -> Decoded: ...

    def finish(self) -> Decoded:
        """The stream has ended, and so has its last item."""


class Decoder:
    def stream(self) -> Stream:
        raise NotImplementedError

    def stream_after(self, start: bytes) -> Stream:
        """Return a stream to go on in the middle of a file that starts so, as a table needs its header."""
        return self.stream()

    def message_parts(self, message: bytes) -> Iterator[Decoded]:
        """Decode something that came whole, such as a request body, a part at a time."""
        stream = self.stream()
        for start in range(0, len(message), CHUNK_BYTES):
            yield stream.feed(message[start : start + CHUNK_BYTES])
        yield stream.finish()

    def decode_message(self, message: bytes) -> Decoded:
        return Decoded.joined(self.message_parts(message))

    def decode_each(self, messages: Sequence[bytes]) -> list[Any] | None:
        """Return one payload for each message, or None to have them decoded one by one. This is only a shortcut."""
        return None


class Encoder:
    # What follows each record in a file or stream.
    terminator: ClassVar[bytes] = b"\n"

    def encode(self, value: Any) -> bytes:
        raise NotImplementedError

    def encode_all(self, values: Sequence[Any]) -> bytes | None:
        """Return all records with their terminators, or None to have them encoded one by one.

        This is only a shortcut; it may also give up by raising.
        """
        return None

    def agree_on_columns(self, proposed: list[Any]) -> list[Any]:
        """Return the columns to use, given those of the first value. An output sets it, so that instances agree."""
        return proposed

    def header(self) -> bytes:
        """Return what starts each file, stream or message. It is asked after a value was encoded."""
        return b""

    def content_type(self, value: Any) -> str:
        return "application/octet-stream"

    def whole_bytes(self, file: BinaryIO) -> int:
        """Return how much of a file is whole records."""
        with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            last = content.rfind(self.terminator, 0)
        return 0 if last < 0 else last + len(self.terminator)


def oversized(number: int, start: bytes, limit: int) -> Reject:
    reason = f"longer than the limit of {limit:,} bytes (the protocol's buffer_size)"
    return Reject(number, start[: min(limit, KEPT_OF_OVERSIZED)], reason, is_whole=False)
