from collections import OrderedDict
from typing import Annotated, Any

from msgspec import Struct

from wishbone.actor.arguments import Doc, PerEvent, Positive, Seconds
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.hold import Hold
from wishbone.actor.keyed import MAX_KEYS, Key
from wishbone.actor.module import ProcessModule
from wishbone.actor.ports import Input
from wishbone.module.keys import keys_of


class _Bucket(Struct):
    opened: float
    hold: Hold
    members: list[Any] = []


class Pack(ProcessModule):
    """Gather events into bulk events, which an output writes together.

    A bucket is sent when it is full or old, at any event on `flush`, and when the router stops.

    ```yaml
    module: process.pack
    arguments: {bucket_size: 500, bucket_age: 15 minutes, aggregation_key: "{{ data.host }}"}
    ```
    """

    flush_port = Input("Any event sends all buckets.", name="flush")

    def __init__(
        self,
        actor_config: ActorConfig,
        bucket_size: Annotated[Positive, Doc("The most events in a bulk.")] = 100,
        bucket_age: Annotated[Seconds, Doc("How long after its first event a bucket is sent; 0 is never.")] = 10,
        aggregation_key: Annotated[PerEvent[Any], Doc("Each value has its own bucket.")] = "default",
        max_keys: Annotated[Positive, Doc("The most buckets; past it, the oldest is sent early.")] = MAX_KEYS,
    ) -> None:
        super().__init__(actor_config)
        self._size, self._age, self._max_keys = bucket_size, bucket_age, max_keys
        self._key = self.template(aggregation_key, "aggregation_key")
        self._buckets: OrderedDict[Key, _Bucket] = OrderedDict()
        self._timer = self.timer(self._send_old)

    def check_routes(self) -> None:
        self.needs_to_see = "all" if self.flush_port.is_routed else None

    def consume_batch(self, batch: Batch) -> None:
        for key, rest in batch.split(keys_of(batch, self._key.render_batch(batch))).items():
            start = 0
            while start < len(rest):
                bucket = self._buckets.get(key) or self._open(key)
                part = rest[start : start + self._size - len(bucket.members)]
                start += len(part)
                bucket.members += part.get(None)
                bucket.hold.add(part)
                if len(bucket.members) == self._size:
                    self._send(key)

    def on_flush(self, event: Event) -> None:
        self.flush()

    def flush(self) -> None:
        while self._buckets:
            self._send(next(iter(self._buckets)))

    def _open(self, key: Key) -> _Bucket:
        if len(self._buckets) == self._max_keys:
            self._send(next(iter(self._buckets)))
        if self._age and not self._timer.is_running:
            self._timer.start(self._age)
        return self._buckets.setdefault(key, _Bucket(self.clock.monotonic(), self.hold()))

    def _send_old(self) -> None:
        while self._buckets:
            key, bucket = next(iter(self._buckets.items()))
            if (remaining := bucket.opened + self._age - self.clock.monotonic()) > 1e-6:
                self._timer.start(remaining)
                return
            self._send(key)

    def _send(self, key: Key) -> None:
        bucket = self._buckets.pop(key)
        with bucket.hold:
            self.outbox.send_batch(Batch.new([bucket.members], {"bulk": True}))
