from itertools import takewhile
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable
from wishbone.module.output.base import OutputModule
from wishbone.transport.amqp import Broker, Topology, Url
from wishbone.transport.tls import CaFile

_LONGEST_KEY = 255
_TRANSIENT, _PERSISTENT = 1, 2


class Amqp(OutputModule):
    """Publish events to an AMQP broker, such as RabbitMQ.

    An event is delivered when the broker has confirmed it. One that the broker can route to no queue, or that
    is over its size limit, fails. Those sent just before one that is too large may arrive twice.

    ```yaml
    module: output.amqp
    protocol: json
    arguments: {url: "${AMQP_URL}", queue: orders}
    ```
    """

    batch_size = 1000

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        queue: Annotated[str | None, Doc("A queue to publish to, directly or bound to `exchange`.")] = None,
        exchange: Annotated[str, Doc("The exchange to publish to.")] = "",
        routing_key: Annotated[PerEvent[str | None], Doc("By default, the queue's name.")] = None,
        declare: Annotated[bool, Doc("Create the queue and the exchange, as durable, if they are not there.")] = True,
        queue_arguments: Annotated[dict[str, Any], Doc("For declaring the queue, such as `x-queue-type`.")] = {},
        exchange_type: Annotated[str, Doc("For declaring the exchange.")] = "topic",
        persistent: Annotated[bool, Doc("Have the broker keep messages on disk.")] = True,
        mandatory: Annotated[bool, Doc("Fail an event that reaches no queue.")] = True,
        timeout: Annotated[Period, Doc("How long connecting, or publishing a batch, may take.")] = 30,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if not (queue or exchange or routing_key):
            raise ArgumentError("give a queue, an exchange or a routing_key")
        self._routing_key = self.template(
            (queue or "") if routing_key is None else routing_key, "routing_key", as_text=True
        )
        bindings = [self._routing_key.source if self._routing_key.is_constant else "#"]
        topology = Topology.durable(exchange, exchange_type, queue, queue_arguments, bindings, declare=declare)
        # Between batches nobody would answer a heartbeat; TCP's keep-alive and the timeout stand in.
        self.broker = Broker(url, ca_file, timeout, 0, topology)
        self._delivery_mode = _PERSISTENT if persistent else _TRANSIENT
        self._is_mandatory = mandatory
        self._published = 0
        # By the broker's sequence number, the position in the batch.
        self._unconfirmed: dict[int, int] = {}
        self._returned: set[tuple[str, bytes]] = set()
        self._refused: list[int] = []

    def consume_batch(self, batch: Batch) -> None:
        values = self.values(batch)
        keys = batch.compute(_checked_key, self._routing_key.render_batch(batch))
        columns = keys, batch.compute(self.encode_message, values), batch.compute(self.encoder.content_type, values)
        self._deliver(batch.set_each("data", list(zip(*columns, strict=True))).healthy())

    def stop(self) -> None:
        self.broker.close()

    def _deliver(self, outgoing: Batch) -> None:
        self._returned, self._refused = set(), []
        try:
            with self.broker.guard():
                objection = self._publish(outgoing)
        except BaseException:
            self.broker.drop()
            raise
        for position in self._refused:
            outgoing.fail(position, Retry(f"{self.broker.address} refused the message"))
        for position, (key, body, _) in enumerate(outgoing.payloads) if self._returned else ():
            if (key, body) in self._returned:
                outgoing.fail(position, Undeliverable(f"the broker has no queue for the routing key {key!r}"))
        if not objection:
            return
        self.broker.drop()
        if len(outgoing) == 1:
            outgoing.fail(0, Undeliverable(f"{self.broker.address} does not take the message: {objection}"))
        else:
            # The broker does not say which message it means.
            suspects = outgoing.take(list(self._unconfirmed.values()))
            self.send_in_order(suspects, self._deliver, [suspects[at : at + 1] for at in range(len(suspects))])

    def _publish(self, batch: Batch) -> str | None:
        """Return the broker's objection, if it closes the channel over one of the messages."""
        broker = self.broker
        if not broker.channel:
            self.connect()
        channel, make, exchange = broker.channel, broker.library.Message, broker.topology.exchange
        self._unconfirmed = dict(enumerate(range(len(batch)), self._published + 1))
        self._published += len(batch)
        try:
            for position, (key, body, content_type) in enumerate(batch.payloads):
                message = make(body, content_type=content_type, delivery_mode=self._delivery_mode)
                channel.basic_publish(message, exchange, key, self._is_mandatory)
                if not position % 100:
                    self.actor.share_loop()
            while self._unconfirmed:
                broker.connection.drain_events()
        except broker.library.PreconditionFailed as error:
            return str(error)
        return None

    def connect(self) -> None:
        self.broker.connect()
        channel = self.broker.channel
        channel.confirm_select()
        channel.events["basic_ack"].add(self._confirmed)
        channel.events["basic_nack"].add(lambda *answer: self._refused.extend(self._confirmed(*answer)))
        channel.events["basic_return"].add(
            lambda _error, _exchange, key, message: self._returned.add((key, bytes(message.body or b"")))
        )
        self._published = 0

    def _confirmed(self, number: int, and_earlier: bool) -> list[int]:
        numbers = list(takewhile(number.__ge__, self._unconfirmed)) if and_earlier else [number]
        return [self._unconfirmed.pop(one) for one in numbers]


def _checked_key(key: str) -> str:
    if len(key.encode()) > _LONGEST_KEY:
        raise Undeliverable(f"a routing key can have at most {_LONGEST_KEY} bytes")
    return key
