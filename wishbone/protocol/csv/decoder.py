import csv
import re
from collections.abc import Iterator
from io import StringIO
from typing import Annotated, Any

from msgspec import Meta

from wishbone.actor.arguments import Doc, Positive, Timezone, to_zone
from wishbone.actor.errors import ArgumentError
from wishbone.protocol.base import KEPT_OF_OVERSIZED, MAX_ITEM_BYTES, Decoded, Decoder, Reject, oversized
from wishbone.protocol.csv.header import DELIMITERS, Layout, find_layout, header_trouble
from wishbone.protocol.delimited import BYTE_ORDER_MARK, checked_charset
from wishbone.protocol.types import Types, Typing

Delimiter = Annotated[str, Meta(min_length=1, max_length=1)]

# A head this short is cheap to read again, and to keep with each failed row.
_SHORT_HEAD = 4096
_HEAD_PER_CHARACTER = 100
_IN_EMPTY_ROWS = f"{DELIMITERS} \r\n".encode()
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
        # How much of the buffer is whole lines that wait for a closing quote, or for the header to be settled.
        self._waiting_bytes = 0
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
        parts: list[Decoded] = []
        start = 0
        while start < len(chunk):
            # One byte past the limit at most, so that it is met at the same place however the stream is cut.
            end = start + self._decoder.buffer_size + 1 - len(self._buffer)
            parts += self._take(chunk[start:end])
            start = end
        return parts[0] if len(parts) == 1 else Decoded.joined(parts)

    def finish(self) -> Decoded:
        self._skipped_bytes = 0
        return self._decode(len(self._buffer), is_complete=True)

    def _take(self, chunk: bytes) -> Iterator[Decoded]:
        if self._skipped_bytes:
            _, newline, chunk = (whole := chunk).partition(b"\n")
            self._skipped_bytes = 0 if newline else self._skipped_bytes + len(whole)
        self._buffer += chunk
        limit = self._decoder.buffer_size
        if b"\n" in chunk:
            end = self._buffer.rfind(b"\n") + 1
            if self._waiting_bytes and self._settles_nothing(self._buffer[self._waiting_bytes : end]):
                self._waiting_bytes = end
            else:
                yield self._decode(end, is_complete=False)
        is_undecided = self._layout is None and self._decoder.skip_lines is None
        if is_undecided and len(self._buffer) > limit and self._waiting_bytes:
            # There is no room to wait for the line that would confirm the header.
            yield self._decode(self._waiting_bytes, is_complete=False, must_decide=True)
        if len(self._buffer) > limit:
            # Either a long line, or a quote that never closes; the next line may be fine.
            self.number += 1
            yield Decoded([], [oversized(self.number, bytes(self._buffer[:KEPT_OF_OVERSIZED]), limit)])
            end = self._buffer.find(b"\n") + 1
            self._skipped_bytes = 0 if end else len(self._buffer)
            del self._buffer[: end or None]
            # A quote that these lines open has not closed either.
            yield self._decode(self._buffer.rfind(b"\n") + 1, is_complete=self._layout is not None)

    def _settles_nothing(self, new_lines: bytearray) -> bool:
        """Look at the new lines alone, since reading all that wait again and again takes quadratic time."""
        if self._layout is None:
            return self._waiting_bytes > _SHORT_HEAD and not new_lines.strip(_IN_EMPTY_ROWS)
        lines = _cleaned(StringIO(new_lines.decode(self._decoder.charset, "surrogateescape"), newline="").readlines())
        try:
            next(self._reader(iter(['"', *lines])))
        except csv.Error as error:
            return _is_open_quote(error)
        return False

    def _reader(self, lines: Iterator[str]) -> Any:
        assert self._layout
        return csv.reader(lines, delimiter=self._layout.delimiter, strict=True, skipinitialspace=True)

    def _decode(self, end: int, *, is_complete: bool, must_decide: bool = False) -> Decoded:
        decoder = self._decoder
        text = self._buffer[:end].decode(decoder.charset, "surrogateescape")
        raw_lines = StringIO(text, newline="").readlines()
        lines = _cleaned(raw_lines) if "\r" in text or BYTE_ORDER_MARK in text else raw_lines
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
                self._waiting_bytes = end
                return Decoded([])
            start += self._layout.skipped
            self._head, self._trouble = "".join(lines[:start]), self._layout.trouble
        decoded, used = self._rows(lines, start, is_clean=_is_clean(text), is_complete=is_complete)
        self.number += used
        self._waiting_bytes = len(self._encoded("".join(raw_lines[used:])))
        del self._buffer[: end - self._waiting_bytes]
        return decoded

    def _rows(self, lines: list[str], start: int, *, is_clean: bool, is_complete: bool) -> tuple[Decoded, int]:
        """Return what the lines give, and how many of them are used up."""
        payloads, rejects = [], []
        # The line at which a quote last came to a bad end, and why. One that opens above it ends the same way.
        bad_end, reason = 0, ""
        while start < len(lines):
            first = start
            is_above = start + 1 < bad_end
            reader = self._reader(map(lines.__getitem__, range(first, first + 1 if is_above else len(lines))))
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
                is_open = _is_open_quote(error)
                cause = "a quote is never closed" if is_open else f"bad quoting: {error}"
                if not is_above:
                    if is_open and not is_complete:
                        break
                    bad_end, reason = first + reader.line_num, cause
                rejects.append(self._reject(lines, start, start + 1, reason if is_open else cause))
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
        row = "".join(lines[start:end])
        # Or a long head above many tiny rows would fill the memory.
        has_head = len(self._head) <= _SHORT_HEAD + _HEAD_PER_CHARACTER * len(row)
        return Reject(self.number + start + 1, self._encoded(self._head + row if has_head else row), reason, has_head)

    def _encoded(self, text: str) -> bytes:
        return text.encode(self._decoder.charset, "surrogateescape")


def _cleaned(lines: list[str]) -> list[str]:
    return [line.removeprefix(BYTE_ORDER_MARK).rstrip("\r\n") + "\n" for line in lines]


def _is_open_quote(error: csv.Error) -> bool:
    return "unexpected end" in str(error)


def _is_clean(text: str) -> bool:
    """Say whether all of the bytes were valid in the charset."""
    return text.isascii() or not _UNDECODED.search(text)
