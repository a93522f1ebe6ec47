import csv
import re
from io import StringIO
from typing import Annotated, Any

from msgspec import Meta

from wishbone.actor.arguments import Doc, Positive, Timezone, to_zone
from wishbone.actor.errors import ArgumentError
from wishbone.protocol.base import KEPT_OF_OVERSIZED, MAX_ITEM_BYTES, Decoded, Decoder, Reject, oversized
from wishbone.protocol.csv.header import Layout, find_layout, header_trouble
from wishbone.protocol.delimited import BYTE_ORDER_MARK, checked_charset
from wishbone.protocol.types import Types, Typing

Delimiter = Annotated[str, Meta(min_length=1, max_length=1)]

_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvDecoder(Decoder):
    """Read a table: each row is a mapping of column names to text.

    Files as spreadsheets save them need no settings. The delimiter is taken from the header; a
    byte order mark, a title above the header, empty rows and empty last columns are skipped. A
    row with too few or too many fields fails alone, with the header, so that it can be replayed.
    If a line above an empty row could be either title or header, the rows fail and ask for `skip_lines`.
    """

    def __init__(
        self,
        delimiter: Annotated[Delimiter | None, Doc("Without one: a comma, semicolon, tab or bar.")] = None,
        columns: Annotated[list[str], Doc("The names of the columns, for a table that has no header.")] = [],
        skip_lines: Annotated[
            Annotated[int, Meta(ge=0)] | None, Doc("How many lines stand above the table, if that cannot be guessed.")
        ] = None,
        types: Types = {},
        timezone: Annotated[Timezone, Doc("Of times that name none.")] = "UTC",
        charset: Annotated[str, Doc("The text's encoding; older Excel writes `cp1252`.")] = "utf-8",
        buffer_size: Annotated[Positive, Doc("The longest row, in bytes.")] = MAX_ITEM_BYTES,
    ) -> None:
        if trouble := header_trouble(columns):
            raise ArgumentError(trouble, "columns")
        self.delimiter_given = delimiter
        self.columns = columns
        self.skip_lines = skip_lines
        self.typed_names = set(types)
        self.typing = Typing(types, to_zone(timezone))
        self.charset = checked_charset(charset)
        self.buffer_size = buffer_size
        # Where a follower may start reading.
        self.delimiter = b"\n"
        csv.field_size_limit(max(csv.field_size_limit(), buffer_size))

    def stream(self) -> "CsvStream":
        return CsvStream(self)

    def stream_after(self, start: bytes) -> "CsvStream":
        stream = self.stream()
        stream.feed(start[: start.rfind(b"\n") + 1])
        if start:
            stream.finish()
        return stream


class CsvStream:
    def __init__(self, decoder: CsvDecoder) -> None:
        self.number = 0
        self._decoder = decoder
        self._buffer = bytearray()
        self._skipped_bytes = 0
        self._layout: Layout | None = None
        self._names = decoder.columns or None
        # What stands above the first row; a failed row is kept with it.
        self._head = ""
        self._trouble: str | None = None
        self._has_fitting_row = False

    @property
    def unfinished_bytes(self) -> int:
        return self._skipped_bytes + len(self._buffer)

    @property
    def tail(self) -> bytes:
        return bytes(self._buffer)

    def feed(self, chunk: bytes) -> Decoded:
        if self._skipped_bytes:
            _, newline, chunk = (whole := chunk).partition(b"\n")
            self._skipped_bytes = 0 if newline else self._skipped_bytes + len(whole)
        self._buffer += chunk
        parts = [self._decode(self._buffer.rfind(b"\n") + 1, is_complete=False)] if b"\n" in chunk else []
        is_undecided = self._layout is None and self._decoder.skip_lines is None
        if is_undecided and len(self._buffer) > self._decoder.buffer_size and (end := self._buffer.rfind(b"\n") + 1):
            # There is no room to wait for the line that would confirm the header.
            parts.append(self._decode(end, is_complete=False, must_decide=True))
        while len(self._buffer) > self._decoder.buffer_size:
            # Either a long line, or a quote that never closes; the next line may be fine.
            self.number += 1
            parts.append(
                Decoded(
                    [], [oversized(self.number, bytes(self._buffer[:KEPT_OF_OVERSIZED]), self._decoder.buffer_size)]
                )
            )
            end = self._buffer.find(b"\n") + 1
            self._skipped_bytes = 0 if end else len(self._buffer)
            del self._buffer[: end or None]
            parts.append(self._decode(self._buffer.rfind(b"\n") + 1, is_complete=False))
        return parts[0] if len(parts) == 1 else Decoded.joined(parts)

    def finish(self) -> Decoded:
        self._skipped_bytes = 0
        return self._decode(len(self._buffer), is_complete=True)

    def _decode(self, end: int, *, is_complete: bool, must_decide: bool = False) -> Decoded:
        decoder = self._decoder
        text = self._buffer[:end].decode(decoder.charset, "surrogateescape")
        raw_lines = StringIO(text, newline="").readlines()
        lines = raw_lines
        if "\r" in text or BYTE_ORDER_MARK in text:
            lines = [line.removeprefix(BYTE_ORDER_MARK).rstrip("\r\n") + "\n" for line in raw_lines]
        start = 0
        if self._layout is None:
            start = min(decoder.skip_lines or 0, len(lines))
            may_have_title = decoder.skip_lines is None and not decoder.columns
            self._layout = find_layout(
                lines[start:],
                decoder.delimiter_given,
                may_have_title=may_have_title,
                is_complete=is_complete or must_decide,
            )
            if self._layout is None:
                return Decoded([])
            start += self._layout.skipped
            self._head, self._trouble = "".join(lines[:start]), self._layout.trouble
        decoded, used = self._rows(lines, start, is_clean=_is_clean(text), is_complete=is_complete)
        self.number += used
        del self._buffer[: end - len(self._encoded("".join(raw_lines[used:])))]
        return decoded

    def _rows(self, lines: list[str], start: int, *, is_clean: bool, is_complete: bool) -> tuple[Decoded, int]:
        """Return what the lines give, and how many of them are used up."""
        assert self._layout
        payloads, rejects = [], []
        while start < len(lines):
            first = start
            reader = csv.reader(
                (lines[at] for at in range(first, len(lines))),
                delimiter=self._layout.delimiter,
                strict=True,
                skipinitialspace=True,
            )
            try:
                for cells in reader:
                    end = first + reader.line_num
                    try:
                        if record := self._record(cells, lines, start, end, is_clean=is_clean):
                            payloads.append(record)
                    except ValueError as error:
                        rejects.append(self._reject(lines, start, end, str(error)))
                    start = end
            except csv.Error as error:
                is_open = "unexpected end" in str(error)
                if is_open and not is_complete:
                    break
                rejects.append(
                    self._reject(
                        lines, start, start + 1, "a quote is never closed" if is_open else f"bad quoting: {error}"
                    )
                )
                start += 1
        return Decoded(payloads, rejects), start

    def _record(
        self, cells: list[str], lines: list[str], start: int, end: int, *, is_clean: bool
    ) -> dict[str, Any] | None:
        joined = "".join(cells)
        if not joined.strip():
            return None
        unreadable = (
            None
            if is_clean or _is_clean(joined)
            else f"this is not {self._decoder.charset}; set the protocol's charset"
        )
        if (names := self._names) is None:
            self._head += "".join(lines[start:end])
            self._take_header([cell.strip() for cell in cells], unreadable)
            return None
        if self._trouble or unreadable:
            raise ValueError(self._trouble or unreadable)
        if len(cells) != len(names):
            if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
                is_header_sure = self._has_fitting_row and len(names) > 1
                hint = "" if is_header_sure else "; if a title stands above the header, set skip_lines"
                raise ValueError(f"this row has {len(cells)} field(s), but the header has {len(names)}{hint}")
            del cells[len(names) :]
        self._has_fitting_row = True
        # Tables that were joined end to end repeat their header.
        if cells == names:
            return None
        record = dict(zip(names, cells, strict=True))
        if "" in record:
            if any(cell.strip() for name, cell in zip(names, cells, strict=True) if not name):
                raise ValueError("a column that holds a value has no name in the header")
            del record[""]
        return self._decoder.typing.apply(record)

    def _take_header(self, names: list[str], unreadable: str | None) -> None:
        while not names[-1]:
            names.pop()
        self._names = names
        absent = [
            f"the header has no column {name!r}, which types names; it has {', '.join(names):.200}"
            for name in sorted(self._decoder.typed_names - set(names))
        ]
        self._trouble = next(
            filter(
                None, [self._trouble, unreadable and f"in the header, {unreadable}", header_trouble(names), *absent]
            ),
            None,
        )

    def _reject(self, lines: list[str], start: int, end: int, reason: str) -> Reject:
        return Reject(self.number + start + 1, self._encoded(self._head + "".join(lines[start:end])), reason)

    def _encoded(self, text: str) -> bytes:
        return text.encode(self._decoder.charset, "surrogateescape")


def _is_clean(text: str) -> bool:
    """Say whether all of the bytes were valid in the charset."""
    return text.isascii() or not _UNDECODED.search(text)
