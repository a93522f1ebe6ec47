from typing import Annotated

from wishbone import ActorConfig, Doc, Event, FieldPath, ProcessModule


class Reverse(ProcessModule):
    """Reverse a text."""

    def __init__(self, actor_config: ActorConfig, field: Annotated[FieldPath, Doc("The text.")] = "data") -> None:
        super().__init__(actor_config)
        self.field = field

    def consume(self, event: Event) -> None:
        event.set(self.field, event.get(self.field)[::-1])
        self.outbox.send(event)
