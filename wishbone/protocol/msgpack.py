import os
from typing import Annotated, Any, BinaryIO, Literal

import msgpack

from wishbone.actor.arguments import Doc, Positive
from wishbone.protocol.base import MAX_ITEM_BYTES, Decoded, Decoder, Encoder, Reject, oversized
from wishbone.protocol.nesting import MAX_DEPTH, TOO_DEEP, check_depth


class MsgpackDecoder(Decoder):
    """Read MessagePack, one event a value.

    A value that holds invalid text fails alone. Nothing marks where a value starts, so after
    one that is malformed or too long, the rest of that stream cannot be read.
    """

    def __init__(
        self,
        buffer_size: Annotated[Positive, Doc("The longest value, in bytes.")] = MAX_ITEM_BYTES,
        charset: Annotated[Literal["utf-8"], Doc("MessagePack's text is always UTF-8.")] = "utf-8",
    ) -> None:
        self._buffer_size = buffer_size

    def stream(self) -> "MsgpackStream":
        return MsgpackStream(self._buffer_size)


class MsgpackStream:
    def __init__(self, limit: int) -> None:
        self.number = 0
        self._limit = limit
        # The scanner only finds where values end, so that a bad one cannot derail it.
        self._scanner = msgpack.Unpacker(max_buffer_size=0)
        self._scanned = 0
        self._tail = bytearray()
        self._unreadable_bytes = 0

    @property
    def unfinished_bytes(self) -> int:
        return self._unreadable_bytes + len(self._tail)

    @property
    def tail(self) -> bytes:
        return bytes(self._tail)

    def feed(self, chunk: bytes) -> Decoded:
        payloads: list[Any] = []
        rejects: list[Reject] = []
        if self._unreadable_bytes:
            self._unreadable_bytes += len(chunk)
            return Decoded(payloads)
        self._scanner.feed(chunk)
        self._tail += chunk
        while piece := self._next_piece(rejects):
            try:
                value = msgpack.unpackb(piece, strict_map_key=False, timestamp=3, ext_hook=_refuse_extension)
                if len(piece) > MAX_DEPTH:
                    check_depth([value])
            except (ValueError, TypeError, OverflowError) as error:
                rejects.append(Reject(self.number, piece, f"bad MessagePack value: {error}"))
            else:
                payloads.append(value)
        return Decoded(payloads, rejects)

    def finish(self) -> Decoded:
        rest, self._tail, self._unreadable_bytes = bytes(self._tail), bytearray(), 0
        return Decoded([], [Reject(self.number + 1, rest, "the last MessagePack value is cut short")] if rest else [])

    def _next_piece(self, rejects: list[Reject]) -> bytes:
        try:
            self._scanner.skip()
            size = self._scanner.tell() - self._scanned
        except msgpack.OutOfData:
            size = len(self._tail)
            if size <= self._limit:
                return b""
        except ValueError as error:
            cause = TOO_DEEP if isinstance(error, msgpack.StackError) else "not MessagePack"
            return self._give_up(Reject(self.number + 1, bytes(self._tail[:1]), cause), rejects)
        if size > self._limit:
            return self._give_up(oversized(self.number + 1, bytes(self._tail), self._limit), rejects)
        piece = bytes(self._tail[:size])
        del self._tail[:size]
        self._scanned += size
        self.number += 1
        return piece

    def _give_up(self, reject: Reject, rejects: list[Reject]) -> bytes:
        rejects.append(reject._replace(reason=f"{reject.reason}; the rest cannot be read", is_whole=False))
        self._unreadable_bytes = len(self._tail)
        self._tail.clear()
        return b""


def _refuse_extension(code: int, _: bytes) -> None:
    raise ValueError(f"extension type {code} is unknown")


class MsgpackEncoder(Encoder):
    """Write MessagePack values, with nothing between them."""

    terminator = b""

    def __init__(self) -> None:
        self._packer = msgpack.Packer(datetime=True)

    def encode(self, value: Any) -> bytes:
        return self._packer.pack(value)  # type: ignore[no-any-return]

    def content_type(self, value: Any) -> str:
        return "application/vnd.msgpack"

    def whole_bytes(self, file: BinaryIO) -> int:
        scanner, whole = msgpack.Unpacker(file, max_buffer_size=0), 0
        try:
            while True:
                scanner.skip()
                whole = scanner.tell()
        except msgpack.OutOfData:
            return whole
        except ValueError:
            # Not our kind of file, so not ours to cut.
            return file.seek(0, os.SEEK_END)
