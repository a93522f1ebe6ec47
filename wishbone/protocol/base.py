"""What every decoder and encoder offers."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

# The longest line or message that a decoder takes, unless its `buffer_size` says otherwise.
MAX_ITEM_BYTES = 16 * 1024 * 1024
# How much of an oversized item its failed event keeps.
KEPT_OF_OVERSIZED = 1024


class Reject(NamedTuple):
    """A piece of input that gave no payload. Its number counts lines, or items."""

    number: int
    raw: bytes
    reason: str
    is_whole: bool = True


class Decoded(NamedTuple):
    payloads: list[Any]
    rejects: Sequence[Reject] = ()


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

    def decode_message(self, message: bytes) -> Decoded:
        """Decode something that came whole, such as a request body."""
        stream = self.stream()
        first, last = stream.feed(message), stream.finish()
        return Decoded(first.payloads + last.payloads, [*first.rejects, *last.rejects])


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


def oversized(number: int, start: bytes, limit: int) -> Reject:
    reason = f"longer than the limit of {limit:,} bytes (the protocol's buffer_size)"
    return Reject(number, start[: min(limit, KEPT_OF_OVERSIZED)], reason, is_whole=False)
