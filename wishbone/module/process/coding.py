"""Decoding and encoding one field."""

from contextlib import suppress
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import kind_of
from wishbone.module.decoding import DecodeError, as_bytes
from wishbone.protocol.dummy import readable


class _Coding(ProcessModule):
    default_protocol = "json"

    def __init__(
        self,
        actor_config: ActorConfig,
        field: Annotated[FieldPath, Doc("What to work on.")] = "data",
        destination: Annotated[FieldPath | None, Doc("Where the result goes; by default, in its place.")] = None,
    ) -> None:
        super().__init__(actor_config)
        self._field = field
        self._destination = destination or field

    def consume_batch(self, batch: Batch) -> Batch:
        changed = batch.set_each(self._destination, self._convert_all(batch, batch.require(self._field)))
        self.outbox.send_batch(changed)
        return changed

    def _convert_all(self, batch: Batch, values: Column) -> Column:
        return batch.compute(self._convert, values)

    def _convert(self, value: Any) -> Any:
        raise NotImplementedError


class Decode(_Coding):
    """Decode a field with the module's `protocol`, which is `json` by default.

    ```yaml
    module: process.decode
    arguments: {field: data.message}
    ```
    """

    protocol_kind = "decode"

    def __init__(
        self,
        actor_config: ActorConfig,
        many: Annotated[
            bool, Doc("Give a list of all items, such as a table's rows. Otherwise there must be one.")
        ] = False,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._gives_many = many

    def _convert_all(self, batch: Batch, values: Column) -> Column:
        if not self._gives_many and set(map(type, values)) <= {str, bytes}:
            with suppress(UnicodeEncodeError):
                if items := self.config.protocol.decode_each(list(map(as_bytes, values))):
                    return items  # type: ignore[no-any-return]
        return super()._convert_all(batch, values)

    def _convert(self, value: Any) -> Any:
        if not isinstance(value, str | bytes):
            raise FieldError(f"{self._field} is {kind_of(value)}, not text or bytes")
        items, rejects = self.config.protocol.decode_message(as_bytes(value))
        if rejects:
            raise DecodeError(f"{self._field}:{rejects[0].number}: {rejects[0].reason}")
        if not self._gives_many and len(items) != 1:
            raise DecodeError(f"{self._field} holds {len(items)} items; set many to get a list")
        return items if self._gives_many else items[0]


class Encode(_Coding):
    """Encode a field with the module's `protocol`, which is `json` by default, to text or bytes.

    ```yaml
    module: process.encode
    arguments: {field: data, destination: tmp.as_json}
    ```
    """

    protocol_kind = "encode"

    def _convert(self, value: Any) -> Any:
        encoder = self.config.protocol
        return readable(encoder.encode(value)) if encoder.terminator else encoder.encode(value)
