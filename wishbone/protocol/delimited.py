"""Decoders of text that is cut into lines, or at another delimiter."""

import codecs
from collections.abc import Iterator
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, Positive
from wishbone.actor.errors import ArgumentError
from wishbone.actor.values import MISSING
from wishbone.protocol.base import KEPT_OF_OVERSIZED, MAX_ITEM_BYTES, Decoded, Decoder, Reject, Stream, oversized

BYTE_ORDER_MARK = "\ufeff"


def checked_charset(charset: str) -> str:
    try:
        name = codecs.lookup(charset).name.removesuffix("-sig")
        is_cuttable = "\n".encode(name) == b"\n"
    except LookupError:
        raise ArgumentError(f"unknown charset {charset!r}", "charset") from None
    if not is_cuttable:
        raise ArgumentError(f"{charset} cannot be read; convert the text to UTF-8, with iconv", "charset")
    return name


class DelimitedDecoder(Decoder):
    """Write `decode`, and get framing, limits and the numbers of bad lines."""

    # What Python's codecs do with bytes that are not in the charset.
    errors = "strict"

    def __init__(
        self,
        charset: Annotated[str, Doc("The text's encoding, such as `utf-8` or `cp1252`.")] = "utf-8",
        delimiter: Annotated[
            str | None, Doc("What ends an item. Without one: a line of a stream, or a whole message.")
        ] = None,
        buffer_size: Annotated[Positive, Doc("The longest item, in bytes.")] = MAX_ITEM_BYTES,
    ) -> None:
        self.charset = checked_charset(charset)
        if delimiter == "":
            raise ArgumentError("the delimiter cannot be empty", "delimiter")
        self.splits_messages = delimiter is not None
        self.delimiter = (delimiter or "\n").encode(self.charset)
        self.buffer_size = buffer_size

    def decode(self, text: str) -> Any:
        """Return the payload of one item, or MISSING to skip it. ValueError fails it alone."""
        raise NotImplementedError

    def decode_lines(self, block: bytes) -> list[Any] | None:
        """Return one payload for each line of a block, or None to have them decoded one by one.

        This is only a shortcut; it may also give up by raising ValueError.
        """
        return None

    def stream(self) -> Stream:
        return DelimitedStream(self)

    def message_parts(self, message: bytes) -> Iterator[Decoded]:
        return super().message_parts(message) if self.splits_messages else iter([self.decode_pieces([message], 1)])

    def decode_pieces(self, pieces: list[bytes], first_number: int) -> Decoded:
        payloads, rejects = [], []
        for number, piece in enumerate(pieces, first_number):
            if len(piece) > self.buffer_size:
                rejects.append(oversized(number, piece, self.buffer_size))
                continue
            try:
                payload = self.decode(piece.decode(self.charset, self.errors).removeprefix(BYTE_ORDER_MARK))
            except UnicodeDecodeError as error:
                reason = f"byte {error.start + 1} is not {self.charset}; set the protocol's charset"
                rejects.append(Reject(number, piece, reason))
            except ValueError as error:
                rejects.append(Reject(number, piece, str(error)))
            else:
                if payload is not MISSING:
                    payloads.append(payload)
        return Decoded(payloads, rejects)


class DelimitedStream:
    def __init__(self, decoder: DelimitedDecoder) -> None:
        self.number = 0
        self._decoder = decoder
        self._delimiter = decoder.delimiter
        self._tail = bytearray()
        # Of an item past the limit, we keep the start and count the rest.
        self._oversized_start = b""
        self._skipped = 0

    @property
    def unfinished_bytes(self) -> int:
        return self._skipped + len(self._tail)

    @property
    def tail(self) -> bytes:
        return self._oversized_start or bytes(self._tail)

    def feed(self, chunk: bytes) -> Decoded:
        end = self._end_of_items(chunk)
        decoded = Decoded([])
        if end:
            decoded = self._decode(b"".join((self._tail, memoryview(chunk)[:end])))
            self._tail.clear()
        self._tail += memoryview(chunk)[end:]
        # The last bytes may be the start of a delimiter.
        surplus = len(self._tail) - len(self._delimiter) + 1
        if surplus > (0 if self._skipped else self._decoder.buffer_size):
            self._oversized_start = self._oversized_start or bytes(self._tail[:KEPT_OF_OVERSIZED])
            self._skipped += surplus
            del self._tail[:surplus]
        return decoded

    def finish(self) -> Decoded:
        pieces = [bytes(self._tail)] if self.unfinished_bytes else []
        self._tail.clear()
        return self._decode_pieces(pieces)

    def _end_of_items(self, chunk: bytes) -> int:
        """Return where in the chunk the last delimiter ends, or 0."""
        overlap = len(self._delimiter) - 1
        if not overlap:
            return chunk.rfind(self._delimiter) + 1
        *whole, rest = (self._tail[-overlap:] + chunk).split(self._delimiter)
        return len(chunk) - len(rest) if whole else 0

    def _decode(self, block: bytes) -> Decoded:
        decoder = self._decoder
        if self._delimiter == b"\n" and not self._skipped and len(block) <= decoder.buffer_size:
            try:
                payloads = decoder.decode_lines(block)
            except (ValueError, RecursionError):
                payloads = None
            if payloads is not None:
                self.number += len(payloads)
                return Decoded(payloads)
        return self._decode_pieces(block.split(self._delimiter)[:-1])

    def _decode_pieces(self, pieces: list[bytes]) -> Decoded:
        rejects = []
        if self._skipped:
            self.number += 1
            rejects.append(oversized(self.number, self._oversized_start, self._decoder.buffer_size))
            self._oversized_start, self._skipped, pieces = b"", 0, pieces[1:]
        if self._delimiter == b"\n":
            limit = self._decoder.buffer_size
            pieces = [piece if len(piece) > limit else piece.removesuffix(b"\r") for piece in pieces]
        decoded = self._decoder.decode_pieces(pieces, self.number + 1)
        self.number += len(pieces)
        return Decoded(decoded.payloads, [*rejects, *decoded.rejects])
