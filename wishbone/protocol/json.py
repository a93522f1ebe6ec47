import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Annotated, Any

import msgspec

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import WishboneError
from wishbone.actor.values import MISSING, Finite
from wishbone.protocol.base import Decoded, Decoder, Encoder
from wishbone.protocol.delimited import DelimitedDecoder
from wishbone.protocol.nesting import MAX_DEPTH, TOO_DEEP, check_depth

_decode = msgspec.json.Decoder().decode
# A MessagePack float whose exponent is all ones: NaN or an infinity.
_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


class JsonDecoder(DelimitedDecoder):
    """Read JSON, one value a line.

    Blank lines are skipped. Integers keep all their digits. `NaN` and half of a surrogate
    pair are not JSON, and fail their line.
    """

    def decode(self, text: str) -> Any:
        if not text or text.isspace():
            return MISSING
        try:
            value = _decode(text)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        except msgspec.DecodeError as error:
            raise ValueError(f"not one whole JSON value: {_cause(text.strip(), error)}") from None
        if len(text) > 2 * MAX_DEPTH:
            check_depth([value])
        return value

    def message_parts(self, message: bytes) -> Iterator[Decoded]:
        """A message is one value, or one on each line."""
        if not self.splits_messages:
            whole = self.decode_pieces([message], 1)
            if not whole.rejects or self.decode_pieces([message.lstrip().partition(b"\n")[0]], 1).rejects:
                return iter([whole])
        return Decoder.message_parts(self, message)

    def decode_lines(self, block: bytes) -> list[Any] | None:
        if self.charset != "utf-8":
            return None
        # msgspec's own decode_lines would let a value span lines, and a line hold several.
        lines = BytesIO(block).readlines()
        return _values_of(lines, max(map(len, lines)))

    def decode_each(self, messages: Sequence[bytes]) -> list[Any] | None:
        longest = max(map(len, messages), default=0)
        if self.charset == "utf-8" and not self.splits_messages and longest <= self.buffer_size:
            with suppress(ValueError, RecursionError):
                return _values_of(messages, longest)
        return None


def _values_of(texts: Sequence[bytes], longest: int) -> list[Any]:
    values = Finite(map(_decode, texts))
    if longest > 2 * MAX_DEPTH:
        check_depth(values)
    return values


def _cause(text: str, error: Exception) -> str:
    cause = str(error).removeprefix("JSON is malformed: ")
    if text in ("[", "{"):
        return "this value is spread over lines; `jq -c .`, or `jq -c '.[]'` for a list, puts one on each"
    if re.search(r"[:,\[]\s*-?(NaN|Infinity)\b", text):
        return f"{cause}; JSON has no NaN or Infinity"
    return f"{cause}; a line must end in \\n, not in \\r alone" if "\r" in text and "\n" not in text else cause


class JsonEncoder(Encoder):
    """Write JSON, one value a line.

    Bytes become base64 and dates ISO 8601. NaN and infinity, which JSON lacks, fail the event.
    """

    def __init__(
        self,
        sort_keys: Annotated[bool, Doc("Write keys in order.")] = False,
        ensure_ascii: Annotated[bool, Doc("Escape all characters outside ASCII.")] = False,
        indent: Annotated[int | None, Doc("Spread each value over lines, indented by so many spaces.")] = None,
    ) -> None:
        self._encoder = msgspec.json.Encoder(order="sorted" if sort_keys else None)
        self._restyle = None
        if ensure_ascii or indent is not None:
            self._restyle = json.JSONEncoder(ensure_ascii=ensure_ascii, indent=indent).encode

    def encode(self, value: Any) -> bytes:
        encoded = self._encoder.encode(value)
        _refuse_not_finite(value, encoded)
        return self._restyle(_decode(encoded)).encode() if self._restyle else encoded

    def content_type(self, value: Any) -> str:
        return "application/json"

    def encode_all(self, values: Sequence[Any]) -> bytes | None:
        if self._restyle:
            return None
        encoded = self._encoder.encode_lines(values)
        _refuse_not_finite(values, encoded)
        return encoded


def _refuse_not_finite(value: Any, encoded: bytes) -> None:
    """msgspec writes NaN as null without a word. Quick tests spare most values the slow one."""
    if type(value) is Finite or encoded.rfind(b"null") < 0:
        return
    try:
        if not _NOT_FINITE.search(msgspec.msgpack.encode(value)):
            return
    except OverflowError:
        pass
    try:
        json.dumps(msgspec.to_builtins(value, str_keys=True), allow_nan=False)
    except ValueError:
        raise WishboneError("JSON cannot hold NaN or infinity") from None
