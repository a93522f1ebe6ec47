from itertools import compress
from operator import not_
from typing import Annotated

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.memory import Sends
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING, Missing, as_key
from wishbone.module.keys import keys_of
from wishbone.module.stateful import StatefulModule


class Acknowledge(StatefulModule):
    """Let one event with each id through, and no other until that one is acknowledged.

    The id is stored in `tmp.<module>.ack_id`. Route the `_success` and `_failed` queues of a
    later module back to `acknowledge`, and an id is free again once its event is dealt with.

    ```yaml
    module: flow.acknowledge
    arguments: {ack_id: data.host, expire: 1 hour}
    ```
    """

    inbox = Input("Events to let through.")
    acknowledge = Input("Events that free their id. They go no further.", steers=True)
    outbox = Output("Events whose id was free.")
    dropped = Output("Events whose id was taken.")

    def __init__(
        self,
        actor_config: ActorConfig,
        ack_id: Annotated[
            PerEvent[str | None], Doc("A field path or a template. Without one, each event has its own id.")
        ] = None,
        expire: Annotated[Seconds, Doc("Free an id after this long, acknowledged or not; 0 is never.")] = 0,
        max_keys: Annotated[Positive, Doc("The most ids to keep; past it, the oldest is freed.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        self._ids_of = self.selector("uuid" if ack_id is None else ack_id, "ack_id")
        self._expire = expire
        # An id that each event has to itself need not be remembered.
        self._taken: Keyed[bool] | None = None if ack_id is None else self.memory.keyed(f"ids by {ack_id}", max_keys)
        self._id_path = f"tmp.{self.name}.ack_id"

    def consume_batch(self, batch: Batch) -> Batch:
        if set(map(type, earlier := batch.get(self._id_path))) != {Missing}:
            is_new = [one is MISSING for one in earlier]
            self.log.warning("Dropped an event that came back to inbox; did you mean to route it to acknowledge?")
            self.drop(batch.keep(not new for new in is_new), "already has an id")
            batch = batch.keep(is_new)
        ids = self._ids_of(batch)
        keys = keys_of(batch, ids) if self._taken is not None else ()

        def rule() -> Sends:
            are_free = self._take(keys) or [True] * len(batch)
            passed = batch.keep(are_free).set_each(self._id_path, list(compress(ids, are_free)))
            return {self.dropped: batch.keep(map(not_, are_free)), self.outbox: passed}

        self.memory.decide({} if self._taken is None else {self._taken: keys}, rule)
        return batch

    def _take(self, keys: Column) -> list[bool]:
        now, taken = self.clock.time(), self._taken
        if taken is None:
            return []
        if self._expire:
            taken.pop_until(now - self._expire)
        return [key is MISSING or taken.add(key, True, now) for key in keys]

    def on_acknowledge(self, event: Event) -> None:
        if not event.has(self._id_path):
            self.log.warning(f"Cannot acknowledge an event without {self._id_path}.")
            return
        if (taken := self._taken) is not None:
            key = as_key(event.get(self._id_path))
            self.memory.decide({taken: [key]}, lambda: taken.free(key) or {})  # type: ignore[func-returns-value]
        event.delete(self._id_path)
