from typing import Annotated

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.memory import Sends
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING
from wishbone.module.keys import keys_of
from wishbone.module.stateful import StatefulModule, by_verdict


class Dedupe(StatefulModule):
    """Pass the first event with each key, and no other for a while. An event without the key fails.

    ```yaml
    module: flow.dedupe
    arguments: {key: "{{ [data.host, data.status] }}", window: 10 minutes}
    ```
    """

    inbox = Input("Events to compare.")
    outbox = Output("The first of each.")
    dropped = Output("The duplicates.")

    def __init__(
        self,
        actor_config: ActorConfig,
        key: Annotated[PerEvent[str], Doc("A field path or a template.")] = "data",
        window: Annotated[Seconds, Doc("How long after an event passed its key is remembered; 0 is for ever.")] = 3600,
        max_keys: Annotated[Positive, Doc("The most keys to keep; past it, the oldest is forgotten.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        self._keys_of = self.selector(key, "key")
        self._window = window
        self._seen: Keyed[bool] = self.memory.keyed(f"seen by {key}", max_keys)

    def consume_batch(self, batch: Batch) -> None:
        keys = keys_of(batch, self._keys_of(batch))

        def rule() -> Sends:
            now, add = self.clock.time(), self._seen.add
            if self._window:
                self._seen.pop_until(now - self._window)
            are_first = [key is not MISSING and add(key, True, now) for key in keys]
            return by_verdict(batch, are_first, self.outbox, self.dropped)

        self.memory.decide({self._seen: keys}, rule)
