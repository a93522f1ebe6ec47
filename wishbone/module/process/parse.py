from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath, Timezone, to_zone
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, FieldError, unknown
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import kind_of
from wishbone.module.patterns import compile_patterns
from wishbone.protocol.types import Types, Typing


class Parse(ProcessModule):
    """Turn a text into a mapping of a regex's named groups. A text that no regex is found in fails.

    In a field that has a type, an empty text and `-` become null.

    ```yaml
    module: process.parse
    arguments:
      regex: '^(?P<client>\\S+) \\[(?P<time>[^]]+)\\] (?P<status>\\d+)'
      types: {status: int, time: "%d/%b/%Y:%H:%M:%S %z"}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        regex: Annotated[str | list[str], Doc("Patterns with named groups. The first that is found is used.")],
        types: Types = {},
        timezone: Annotated[Timezone, Doc("Of times that name none.")] = "UTC",
        field: Annotated[FieldPath, Doc("The text.")] = "data",
        destination: Annotated[FieldPath, Doc("Where the mapping goes.")] = "data",
    ) -> None:
        super().__init__(actor_config)
        self._patterns = compile_patterns(regex, "regex")
        groups = {name for pattern in self._patterns for name in pattern.groupindex}
        if not groups:
            raise ArgumentError("the regex has no named group, such as (?P<status>\\d+)", "regex")
        for name in types.keys() - groups:
            raise ArgumentError(unknown("group", name, groups), "types", name)
        self._typing = Typing(types, to_zone(timezone))
        self._field = field
        self._destination = destination

    def consume_batch(self, batch: Batch) -> Batch:
        parsed = batch.set_each(self._destination, batch.compute(self._parse, batch.require(self._field)))
        self.outbox.send_batch(parsed)
        return parsed

    def _parse(self, text: Any) -> dict[str, Any]:
        if not isinstance(text, str):
            raise FieldError(f"{self._field} is {kind_of(text)}, not text")
        for pattern in self._patterns:
            if match := pattern.search(text):
                return self._typing.apply(match.groupdict())
        raise FieldError(f"{self._field} matches no regex")
