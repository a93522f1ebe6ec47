from itertools import repeat
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.config import ActorConfig
from wishbone.module.input.payload import PayloadInput

_BURST = 256


class Generator(PayloadInput):
    """Emit a payload at the start, and again after each pause.

    ```yaml
    module: input.generator
    arguments: {payload: "It is {{ strftime(epoch(), 'HH:mm') }}", interval: 1 minute}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        payload: Annotated[PerEvent[Any], Doc("The data. With a protocol, text is decoded once rendered.")] = "test",
        interval: Annotated[Seconds, Doc("The pause; 0 is none.")] = 1,
        count: Annotated[Positive | None, Doc("End after so many. Without it, go on until stopped.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, payload, **common)
        self._interval = interval
        self._count = count
        self.is_finite = count is not None

    def run(self) -> None:
        burst = 1 if self._interval else min(_BURST, self.stage.queue_size)
        total = self._count
        sizes = repeat(burst) if total is None else (min(burst, total - done) for done in range(0, total, burst))
        for number, size in enumerate(sizes):
            if number and self._interval:
                self.clock.sleep(self._interval)
            self.emit_payload(size)
