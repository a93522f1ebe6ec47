from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.actor.values import MISSING, as_key


class Acknowledge(Module):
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
        self._ids_repeat = ack_id is not None
        self._expire = expire
        self._taken: Keyed[bool] = self.keyed(f"ids by {ack_id}", max_keys)
        self._id_path = f"tmp.{self.name}.ack_id"

    def consume_batch(self, batch: Batch) -> Batch:
        is_new = [earlier is MISSING for earlier in batch.get(self._id_path)]
        if not all(is_new):
            self.log.warning("Dropped an event that came back to inbox; did you mean to route it to acknowledge?")
            self.drop(batch.keep(not new for new in is_new), "already has an id")
            batch = batch.keep(is_new)
        now = self.clock.time()
        if self._expire:
            self._taken.pop_until(now - self._expire)
        ids = self._ids_of(batch)
        parts = batch.split(batch.compute(lambda ack_id: self._take(ack_id, now), ids))
        if False in parts:
            self.dropped.send_batch(parts[False])
        if True in parts:
            id_by_row = dict(zip(batch.rows, ids, strict=True))
            self.outbox.send_batch(parts[True].set_each(self._id_path, [id_by_row[row] for row in parts[True].rows]))
        return batch

    def _take(self, ack_id: Any, now: float) -> bool:
        return ack_id is MISSING or not self._ids_repeat or self._taken.add(as_key(ack_id), True, now)

    def on_acknowledge(self, event: Event) -> None:
        if event.has(self._id_path):
            self._taken.free(as_key(event.get(self._id_path)))
            event.delete(self._id_path)
        else:
            self.log.warning(f"Cannot acknowledge an event without {self._id_path}.")
