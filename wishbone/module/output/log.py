from typing import Annotated, Any

from msgspec import Meta

from wishbone.actor.arguments import Doc
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.log import Log as Logger
from wishbone.module.output.base import OutputModule

_PAUSE = 0.01


class Log(OutputModule):
    """Write events to the router's own log, where `--loglevel` applies.

    ```yaml
    module: output.log
    arguments: {level: 4, payload: "{{ data.host }} answered {{ data.status }}"}
    ```
    """

    batch_size = 100

    def __init__(
        self,
        actor_config: ActorConfig,
        level: Annotated[int, Meta(ge=0, le=7), Doc("From 0, emergency, to 7, debug.")] = 6,
        name: Annotated[str, Doc("The name to log under; by default, the module's.")] = "",
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._level = level
        self._logger = Logger(self, name)

    def consume_batch(self, batch: Batch) -> None:
        # Other logs are dropped when their queue is full; these are events, and wait.
        while any(queue.length > queue.capacity // 2 for queue in self.logs_port.queues):
            self.clock.sleep(_PAUSE)
        messages = batch.set_each("data", self.encode_messages(batch)).healthy().payloads
        self._logger.write(self._level, *(message.decode(errors="backslashreplace") for message in messages))
