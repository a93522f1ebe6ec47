import csv
import re
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import FieldError
from wishbone.actor.values import kind_of
from wishbone.protocol.base import Encoder
from wishbone.protocol.csv.decoder import Delimiter
from wishbone.protocol.json import JsonEncoder

_FORMULA = re.compile(r"[=@\t\r]|[-+](?!\d*\.?\d+(?:[eE][-+]?\d+)?\Z)")


class _Echo:
    """A file for the csv writer, which then returns each line."""

    def write(self, line: str) -> str:
        return line


class CsvEncoder(Encoder):
    """Write mappings as the rows of a table, below a header.

    Null is an empty cell, and a structure is JSON. Text that a spreadsheet would take for a formula
    gets a `'` in front. A file that has another header is not appended to.
    """

    def __init__(
        self,
        columns: Annotated[
            list[str],
            Doc("The fields to write. Without them: those of the first event, and an event with others fails."),
        ] = [],
        delimiter: Annotated[Delimiter, Doc("What separates the cells.")] = ",",
        header: Annotated[bool, Doc("Start each file, stream or message with the names of the columns.")] = True,
        escape_formulas: Annotated[bool, Doc("Keep text from being taken for a formula.")] = True,
    ) -> None:
        self._columns = dict.fromkeys(columns)
        self._are_given = bool(columns)
        self._has_header = header
        self._escapes = escape_formulas
        self._row = csv.writer(_Echo(), delimiter=delimiter).writerow
        self._json = JsonEncoder()

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, dict):
            raise FieldError(f"a row of a table is a mapping, not {kind_of(value)}")
        if value and not self._columns:
            self._columns = dict.fromkeys(self.agree_on_columns(list(value)))
        columns = self._columns
        if not self._are_given and not value.keys() <= columns.keys():
            extra = next(name for name in value if name not in columns)
            raise FieldError(f"the table has no column {extra!r}; set the protocol's columns")
        return self._line([value.get(name) for name in columns])

    def header(self) -> bytes:
        return self._line(list(self._columns)) + self.terminator if self._has_header and self._columns else b""

    def content_type(self, value: Any) -> str:
        return "text/csv; charset=utf-8"

    def _line(self, values: list[Any]) -> bytes:
        return str(self._row([self._cell(value) for value in values])).removesuffix("\r\n").encode()

    def _cell(self, value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if self._escapes and _FORMULA.match(value) else value
        return self._json.encode(value).decode() if isinstance(value, dict | list | bool) else value
