from collections.abc import Sequence
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.values import MISSING
from wishbone.protocol.base import Encoder
from wishbone.protocol.delimited import BYTE_ORDER_MARK, DelimitedDecoder
from wishbone.protocol.json import JsonEncoder


class PlainDecoder(DelimitedDecoder):
    """Read text, one event a line.

    The line's end, `\\n` or `\\r\\n`, is not part of the event. A line that is not valid in
    the charset fails alone, with its bytes intact.
    """

    def __init__(
        self,
        strip_newline: Annotated[bool, Doc("Remove all white space from the end of each item.")] = False,
        keep_empty: Annotated[bool, Doc("Make an event of an empty line too.")] = False,
        **framing: Any,
    ) -> None:
        super().__init__(**framing)
        self._strips = strip_newline
        self._keeps_empty = keep_empty

    def decode(self, text: str) -> Any:
        text = text.rstrip() if self._strips else text
        return text if text or self._keeps_empty else MISSING

    def decode_lines(self, block: bytes) -> list[Any] | None:
        text = block.decode(self.charset)
        if self._strips or BYTE_ORDER_MARK in text:
            return None
        lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
        lines.pop()
        return lines if self._keeps_empty or all(lines) else None


class PlainEncoder(Encoder):
    """Write text and bytes as they are, and anything else as JSON."""

    def __init__(self, charset: Annotated[str, Doc("The encoding of text.")] = "utf-8") -> None:
        self._charset = charset
        self._json = JsonEncoder()
        "".encode(charset)

    def encode(self, value: Any) -> bytes:
        if isinstance(value, bytes):
            return value
        return (value if isinstance(value, str) else self._json.encode(value).decode()).encode(self._charset)

    def content_type(self, value: Any) -> str:
        if isinstance(value, str):
            return f"text/plain; charset={self._charset}"
        return super().content_type(value) if isinstance(value, bytes) else self._json.content_type(value)

    def encode_all(self, values: Sequence[Any]) -> bytes | None:
        return ("\n".join(values) + "\n").encode(self._charset)
