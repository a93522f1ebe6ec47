from typing import Annotated

from wishbone.actor.arguments import Doc, Period
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.module import ProcessModule


class Counter(ProcessModule):
    """Count events from the router's start, and send the number: for each event, or at an interval.

    ```yaml
    module: process.counter
    arguments: {interval: 5 minutes, reset: true}
    ```
    """

    needs_to_see = "all"

    def __init__(
        self,
        actor_config: ActorConfig,
        interval: Annotated[
            Period | None, Doc("Send only this often, even a 0, and at the end if there is news.")
        ] = None,
        reset: Annotated[bool, Doc("Start over after each interval.")] = False,
    ) -> None:
        super().__init__(actor_config)
        self._interval, self._resets = interval, reset
        self._count, self._has_news = 0, False
        self._timer = self.timer(self._tick)

    def start(self) -> None:
        if self._interval:
            self._timer.start(self._interval)

    def consume_batch(self, batch: Batch) -> None:
        first, self._count = self._count + 1, self._count + len(batch)
        self._has_news = bool(self._interval)
        if not self._interval:
            self.outbox.send_batch(batch.set_each("data", range(first, self._count + 1)))

    def flush(self) -> None:
        if self._has_news and self.stage.is_ending():
            self._send()

    def _tick(self) -> None:
        self.start()
        self._send()

    def _send(self) -> None:
        self.outbox.send_batch(Batch.new([self._count]))
        self._count, self._has_news = 0 if self._resets else self._count, False
