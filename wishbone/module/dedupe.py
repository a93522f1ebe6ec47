from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING, as_key


class Dedupe(Module):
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
        self._seen: Keyed[bool] = self.keyed(f"seen by {key}", max_keys)

    def consume_batch(self, batch: Batch) -> None:
        now = self.clock.time()
        if self._window:
            self._seen.pop_until(now - self._window)

        def is_first(value: Any) -> bool:
            return value is not MISSING and self._seen.add(as_key(value), True, now)

        for passes, part in batch.split(batch.compute(is_first, self._keys_of(batch))).items():
            (self.outbox if passes else self.dropped).send_batch(part)
