"""A plain Python function as a module."""

from collections.abc import Callable
from types import GeneratorType
from typing import Any

from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import ATOMS, copy_value


class Function(ProcessModule):
    """Call a function with each event's data. It returns the new data, None to drop it, or yields many."""

    def __init__(self, actor_config: ActorConfig, function: Callable[[Any], Any]) -> None:
        super().__init__(actor_config)
        self._function = function

    def consume(self, event: Event) -> None:
        # The event's properties, spelled out, since they would cost more than most functions.
        data, row, envelope, header = event._record
        result = self._function(data if type(data) in ATOMS else copy_value(data))
        if result is None:
            self.drop(event, "filtered")
        elif type(result) is GeneratorType:
            for data in result:
                if data is not None:
                    self.outbox.send(event.derive(data))
        else:
            event._record = result if type(result) in ATOMS else copy_value(result), row, envelope, header
            self.outbox.send(event)
