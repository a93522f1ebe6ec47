from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from gevent import Timeout
from gevent.event import Event as Signal

from wishbone.actor.arguments import Doc, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Retry
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import FLUSH_INTERVAL
from wishbone.protocol.base import Reject
from wishbone.protocol.dummy import readable
from wishbone.transport.redis import Server, Url
from wishbone.transport.tls import CaFile

Entry = tuple[bytes, dict[bytes, bytes] | None]

GROUP = "wishbone"

_SECONDS_TO_GIVE_BACK = 1


class Redis(InputModule):
    """Read a Redis stream as a member of a consumer group.

    An entry is acknowledged when all that came of it is safe. After a crash, this consumer reads its
    pending entries again; those of one that stays away are claimed by the others. `tmp.<module>.id` is
    the entry's id. It needs Redis 6.2 or newer.

    ```yaml
    module: input.redis
    protocol: json
    arguments: {url: "${REDIS_URL}", stream: orders}
    ```
    """

    reads_again = True
    divides_work_by = "event"
    entries_per_read = 500

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        stream: Annotated[str, Doc("The stream's key.")],
        field: Annotated[
            str | None, Doc("The field with the message. With null, the data is the mapping of all fields.")
        ] = "data",
        group: Annotated[str, Doc("Routers in one group share the entries.")] = GROUP,
        consumer: Annotated[str | None, Doc("Instead of our own name, which stays with the state folder.")] = None,
        start_at: Annotated[Literal["beginning", "end"], Doc("Where a new group starts.")] = "beginning",
        claim_after: Annotated[Period, Doc("How long a consumer may be away before its entries are claimed.")] = 60,
        max_unsettled: Annotated[
            Positive, Doc("With so many entries under way, holders must pass theirs on.")
        ] = 100_000,
        timeout: Annotated[Period, Doc("How long a call may take.")] = 10,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self.server = Server(url, ca_file, timeout)
        self._stream, self._group, self.consumer_name = stream, group, consumer
        self._field = field and field.encode()
        self._first_id = "0" if start_at == "beginning" else "$"
        self._claim_after = claim_after
        self._block_ms = int(min(timeout / 2, claim_after / 4) * 1000) + 1
        self._max_unsettled = max_unsettled
        # Entries that we have taken, until Redis has their acknowledgement.
        self._held: set[bytes] = set()
        self._settled: list[bytes] = []
        self._has_settled = Signal()
        self._has_acknowledged = Signal()

    def start(self) -> None:
        name = self.consumer_name or f"{self.name}-{self.stage.store.identity()}"
        self.consumer_name = name + self.stage.instance.suffix

    def run(self) -> None:
        # This outlives the reading, to acknowledge what drains after a stop.
        self.actor.spawn(partial(self.keep_trying, self._tend, (Retry,)))
        self.keep_trying(self._read, (Retry,))

    def stop(self) -> None:
        try:
            self._report_settled()
        except Retry as error:
            self.log.warning(f"The last entries will come again: {error}")
        # If this fails, the others only wait longer.
        with suppress(Retry), Timeout(_SECONDS_TO_GIVE_BACK, False):
            self._give_back()
        self.server.client.close()

    @property
    def is_full(self) -> bool:
        return len(self._held) >= self._max_unsettled

    def acknowledge(self, pipeline: Any, ids: list[bytes]) -> None:
        pipeline.xack(self._stream, self._group, *ids)

    def _give_back(self) -> None:
        """Make our pending entries look abandoned, also those whose reply the stop cut off."""
        if not self.consumer_name:
            return
        client, names = self.server.client, (self._stream, self._group)
        with self.server.guard():
            pending = client.xpending_range(*names, "-", "+", 2 * self._max_unsettled, self.consumer_name)
            if ids := [one["message_id"] for one in pending]:
                client.xclaim(*names, self.consumer_name, 0, ids, time=0, justid=True)

    def _read(self) -> None:
        client, names = self.server.client, (self._group, self.consumer_name)
        with self.server.guard():
            self.server.ensure_group(self._stream, self._group, self._first_id)
            self.log.info(f"Reading {self._stream} at {self.server.address}.")
            last = b"0"
            while pending := client.xreadgroup(*names, {self._stream: last}, self.entries_per_read)[0][1]:
                last = pending[-1][0]
                self._pass_on(pending)
            while True:
                self._claim_abandoned()
                next_claim = self.clock.monotonic() + self._claim_after / 2
                while self.clock.monotonic() < next_claim:
                    for _, entries in client.xreadgroup(
                        *names, {self._stream: ">"}, self.entries_per_read, self._block_ms
                    ):
                        self._pass_on(entries)

    def _claim_abandoned(self) -> None:
        position = None
        while position != b"0-0":
            position, entries, *_ = self.server.client.xautoclaim(
                self._stream,
                self._group,
                self.consumer_name,
                int(self._claim_after * 1000),
                position or 0,
                self.entries_per_read,
            )
            self._pass_on(entries)

    def _pass_on(self, entries: list[Entry]) -> None:
        entries = [entry for entry in entries if entry[0] and entry[0] not in self._held]
        if not entries:
            return
        ids = [entry_id for entry_id, _ in entries]
        self._held.update(ids)
        receipt = Receipt(self, is_brokered=True)
        receipt.when_settled(lambda: (self._settled.extend(ids), self._has_settled.set()))  # type: ignore[func-returns-value]
        # An entry without fields was deleted from the stream while it was pending.
        self.emit_batch(
            *self._decoded([(fields, {"id": entry_id.decode()}) for entry_id, fields in entries if fields], receipt)
        )
        while self.is_full:
            self._has_acknowledged.clear()
            self.stage.flush_downstream(self.name)
            self.clock.wait(self._has_acknowledged, FLUSH_INTERVAL)

    def _decoded(
        self, entries: list[tuple[dict[bytes, bytes], dict[str, Any]]], receipt: Receipt
    ) -> tuple[Batch, list[Reject]]:
        if not (name := self._field):
            batch = Batch.of([_mapping(fields) for fields, _ in entries], receipt)
            return batch.set_each(f"tmp.{self.name}", [note for _, note in entries]), []
        batch, rejects = self.decode_messages(
            [(fields[name], note) for fields, note in entries if name in fields], receipt
        )
        reason = f"the entry has no field {name.decode()!r}; set field, or null for all"
        return batch, rejects + [
            Reject(0, _mapping(fields), reason, False, note) for fields, note in entries if name not in fields
        ]

    def _tend(self) -> None:
        """Acknowledge what has settled, and keep our claim on the rest."""
        next_renewal = 0.0
        while True:
            self._has_settled.clear()
            self._report_settled()
            if self.clock.monotonic() >= next_renewal:
                next_renewal = self.clock.monotonic() + self._claim_after / 3
                if self._held:
                    with self.server.guard():
                        self.server.client.xclaim(
                            self._stream, self._group, self.consumer_name, 0, list(self._held), justid=True
                        )
            self.clock.wait(self._has_settled, next_renewal - self.clock.monotonic())

    def _report_settled(self) -> None:
        if ids := self._settled[:]:
            with self.server.guard():
                # A Redis that is out of memory refuses any transaction.
                self.acknowledge(pipeline := self.server.client.pipeline(transaction=False), ids)
                pipeline.execute()
            del self._settled[: len(ids)]
            self._held.difference_update(ids)
            self._has_acknowledged.set()


def _mapping(fields: dict[bytes, bytes]) -> dict[str, Any]:
    return {name.decode(errors="replace"): readable(value) for name, value in fields.items()}
