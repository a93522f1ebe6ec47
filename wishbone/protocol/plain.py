from collections.abc import Sequence
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc
from wishbone.actor.values import MISSING
from wishbone.protocol.base import Decoded, Encoder, Stream
from wishbone.protocol.delimited import BYTE_ORDER_MARK, DelimitedDecoder, DelimitedStream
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
        keep_newline: Annotated[bool, Doc("Keep the end of each line of a stream, as `\\n`.")] = False,
        bad_bytes: Annotated[
            Literal["fail", "replace", "ignore"], Doc("What to do with bytes that are not in the charset.")
        ] = "fail",
        **framing: Any,
    ) -> None:
        super().__init__(**framing)
        self._strips = strip_newline
        self._keeps_empty = keep_empty
        self._keeps_newline = keep_newline
        self.errors = "strict" if bad_bytes == "fail" else bad_bytes

    def stream(self) -> Stream:
        return _WithNewlines(self) if self._keeps_newline else super().stream()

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


class _WithNewlines(DelimitedStream):
    def feed(self, chunk: bytes) -> Decoded:
        lines, rejects = super().feed(chunk)
        return Decoded([line + "\n" for line in lines], rejects)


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
