"""A route on a RabbitMQ quorum queue."""

from collections.abc import Callable
from copy import copy

from wishbone.actor.config import ActorConfig
from wishbone.actor.template import verbatim
from wishbone.module.input.amqp import Amqp as AmqpInput
from wishbone.module.input.amqp import Session
from wishbone.module.input.positions import FLUSH_INTERVAL
from wishbone.module.output.amqp import Amqp as AmqpOutput
from wishbone.module.via.ends import Backlog, Link, Receiver, Sender
from wishbone.transport.amqp import Broker

# Since version 4, RabbitMQ drops a message after 20 deliveries unless it is told otherwise.
_QUEUE = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000_000}
# Few, so that each worker gets its share, and large messages do not fill the memory.
_PREFETCH = 8
_MAX_UNANSWERED = 10_000


class AmqpSender(Sender, AmqpOutput):  # type: ignore[misc]
    def __init__(self, actor_config: ActorConfig, link: Link) -> None:
        arguments = {"queue": link.name, "routing_key": verbatim(link.name), "queue_arguments": _QUEUE}
        super().__init__(actor_config, link, url=link.url, **arguments)

    def backlog(self) -> Backlog:
        return _backlog(self.broker, self.connect)


class AmqpReceiver(Receiver, AmqpInput):
    """Messages may be small and be held for long, so a consumer that has used up its prefetch is replaced."""

    def __init__(self, actor_config: ActorConfig, link: Link) -> None:
        arguments = {"queue_arguments": _QUEUE, "prefetch": _PREFETCH, "heartbeat": max(link.claim_after / 2, 1)}
        super().__init__(actor_config, link, url=link.url, queue=link.name, **arguments)
        # The consumer's connection has a reader of its own, which would take the answer.
        self._asking = copy(self.broker)

    def backlog(self) -> Backlog:
        return _backlog(self._asking, self._asking.connect)

    def make_room(self, session: Session) -> float | None:
        if session.unanswered_of_consumer(_PREFETCH) < _PREFETCH:
            return None
        if self.has_too_many_events or len(session.unanswered) >= _MAX_UNANSWERED:
            return super().make_room(session)
        if self.actor.obstacles() or self.is_stopping:
            return FLUSH_INTERVAL
        self.subscribe(session)
        return None

    def stop(self) -> None:
        super().stop()
        self._asking.close()


def _backlog(broker: Broker, connect: Callable[[], None]) -> Backlog:
    try:
        with broker.guard():
            if not broker.channel:
                connect()
            ready = broker.channel.queue_declare(broker.topology.queue, passive=True).message_count
    except BaseException:
        broker.drop()
        raise
    return Backlog(ready, ready)
