from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import Annotated, Any

import gevent
from gevent.event import Event as Signal
from msgspec import Meta

from wishbone.actor.arguments import Doc, Period, Seconds
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Retry
from wishbone.actor.event import ORIGIN, Event
from wishbone.actor.identity import numbers
from wishbone.actor.ports import Input
from wishbone.actor.receipt import Receipt
from wishbone.actor.secrets import SECRET_NAME
from wishbone.module.decoding import as_bytes
from wishbone.module.input.base import InputModule
from wishbone.module.input.positions import FLUSH_INTERVAL
from wishbone.transport.amqp import Broker, Topology, Url
from wishbone.transport.tls import CaFile

_MESSAGES_PER_BATCH = 250


class Session:
    """The deliveries of one connection. Their tags mean nothing on another."""

    def __init__(self) -> None:
        self.name = f"{numbers.one():x}"
        self.arrived: list[Any] = []
        self.unanswered: dict[int, None] = {}
        # By tag, whether to acknowledge or else to requeue.
        self.verdicts: dict[int, bool] = {}
        self.has_news = Signal()
        # How many consumers there have been, and the last tag from before the present one.
        self.consumers = self.tag_before_consumer = self.last_tag = 0

    def unanswered_of_consumer(self, most: int) -> int:
        return sum(tag > self.tag_before_consumer for tag in islice(reversed(self.unanswered), most))

    def decide(self, tags: list[int], is_done: bool) -> None:
        for tag in tags:
            if tag in self.unanswered:
                self.verdicts[tag] = is_done and self.verdicts.get(tag, True)
        self.has_news.set()

    def answer(self, channel: Any) -> None:
        verdicts, self.verdicts, last_in_row = self.verdicts, {}, None
        for tag in list(self.unanswered):
            if not verdicts.get(tag):
                break
            del self.unanswered[tag], verdicts[tag]
            last_in_row = tag
        for tag in verdicts:
            del self.unanswered[tag]
        if last_in_row:
            channel.basic_ack(last_in_row, multiple=True)
        for tag, is_done in verdicts.items():
            channel.basic_ack(tag) if is_done else channel.basic_reject(tag, requeue=True)


class Amqp(InputModule):
    """Consume a queue of an AMQP broker, such as RabbitMQ.

    A message is acknowledged when all that came of it is safe. If `ack` is routed, that is left to
    the events sent there. `tmp.<module>` has `delivery_tag`, `exchange`, `routing_key`, `redelivered`
    and `headers`. While an output is down, messages wait in the broker, not in the journal.

    A routing key that is not UTF-8 gets a `?` for each byte outside ASCII. Headers that cannot be
    read, such as a time beyond the year 9999, are replaced by `unreadable`, which says why.

    ```yaml
    module: input.amqp
    protocol: json
    arguments: {url: "${AMQP_URL}", queue: orders}
    ```
    """

    ack = Input("Events whose message is to be acknowledged.", steers=True)
    cancel = Input("Events whose message is to go back into the broker's queue.", steers=True)

    reads_again = True
    divides_work_by = "event"

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        queue: Annotated[str, Doc("The queue.")],
        declare: Annotated[bool, Doc("Create the queue and the exchange, as durable, if they are not there.")] = True,
        queue_arguments: Annotated[dict[str, Any], Doc("For declaring it, such as `x-queue-type`.")] = {},
        exchange: Annotated[str, Doc("An exchange to bind the queue to.")] = "",
        exchange_type: Annotated[str, Doc("For declaring that.")] = "topic",
        routing_keys: Annotated[list[str], Doc("The bindings.")] = ["#"],
        prefetch: Annotated[
            int, Meta(ge=1, le=65535), Doc("The most messages under way. At that, holders must pass theirs on.")
        ] = 2000,
        heartbeat: Annotated[Seconds, Doc("How soon a dead connection is noticed.")] = 30,
        timeout: Annotated[Period, Doc("How long connecting may take.")] = 10,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        topology = Topology.durable(exchange, exchange_type, queue, queue_arguments, routing_keys, declare=declare)
        self.broker = Broker(url, ca_file, timeout, heartbeat, topology)
        self._prefetch = prefetch
        self._session = Session()
        self._heeds_ack, self.is_stopping = True, False

    def run(self) -> None:
        # The connection outlives this greenlet, to acknowledge what drains after a stop.
        self.actor.spawn(partial(self.keep_trying, self._consume, (Retry,)))
        try:
            Signal().wait()
        finally:
            self.is_stopping = True

    def stop(self) -> None:
        if self.broker.channel:
            try:
                with self.broker.guard():
                    self._session.answer(self.broker.channel)
            except Retry as error:
                self.log.warning(f"The last messages will come again: {error}")
        self.broker.close()

    def on_ack(self, event: Event) -> None:
        if tags := self._open_tags_of(event):
            ORIGIN.get().receipt.when_settled(partial(self._session.decide, tags, True))

    def on_cancel(self, event: Event) -> None:
        # At once, so that it outweighs the acknowledgement that settling brings.
        self._session.decide(self._open_tags_of(event), False)

    def subscribe(self, session: Session) -> None:
        """Start a consumer, with a prefetch of its own, in place of the last. Only the first waits for an answer."""
        channel, last = self.broker.channel, session.consumers
        if last:
            channel.basic_cancel(str(last), nowait=True)
            # Deliveries to the last may still be on their way.
            channel.callbacks.pop(str(last - 1), None)
        session.consumers, session.tag_before_consumer = last + 1, session.last_tag
        on_message = partial(self._on_message, session)
        channel.basic_consume(self.broker.topology.queue, str(last + 1), nowait=bool(last), callback=on_message)

    def make_room(self, session: Session) -> float | None:
        """If the broker cannot send more, do something about it, and return how soon to look again."""
        if len(session.unanswered) < self._prefetch:
            return None
        self.stage.flush_downstream(self.name)
        return FLUSH_INTERVAL

    def _open_tags_of(self, event: Event) -> list[int]:
        """Return the tag of an event's message, unless that came on an earlier connection."""
        note, tag = event.get(f"tmp.{self.name}"), event.get(f"tmp.{self.name}.delivery_tag")
        return [tag] if note.get("connection") == self._session.name else []

    def _consume(self) -> None:
        if self.is_stopping:
            return
        broker, session = self.broker, Session()
        self._session = session
        try:
            with broker.guard():
                broker.connect()
                broker.channel.auto_decode = False
                broker.channel.basic_qos(0, self._prefetch, False)
                self.subscribe(session)
            self.log.info(f"Consuming {broker.topology.queue} at {broker.address}.")
            self._read_and_answer(session)
        except Retry:
            broker.drop()
            raise

    def _read_and_answer(self, session: Session) -> None:
        broker = self.broker

        def read() -> Retry:
            self.actor.enter()
            try:
                with broker.guard(has_deadline=False):
                    while True:
                        broker.connection.drain_events()
            except Retry as error:
                return error
            finally:
                session.has_news.set()

        reader = gevent.spawn(read)
        try:
            while not reader.ready():
                with broker.guard():
                    pause = self.make_room(session)
                # Real time, because the broker's patience does not follow a test's clock.
                session.has_news.wait(pause or broker.connection.heartbeat / 2 or None)
                session.has_news.clear()
                with broker.guard():
                    session.answer(broker.channel)
                    broker.connection.heartbeat_tick()
            raise reader.get()
        finally:
            reader.kill()

    def _on_message(self, session: Session, message: Any) -> None:
        # What comes after a stop goes back to the queue when we close.
        if self.is_stopping:
            return
        if not session.arrived:
            gevent.get_hub().loop.run_callback(copy_context().run, self._pass_on, session)
        session.arrived.append(message)
        if len(session.arrived) >= _MESSAGES_PER_BATCH:
            self.actor.give_way()

    def _pass_on(self, session: Session) -> None:
        """The prefetch bounds what is under way, so there is no need to wait for room, and heartbeats go on."""
        if self.held_until:
            context = copy_context()
            self.held_until.rawlink(lambda _: context.run(self._pass_on, session))
            return
        arrived, session.arrived = session.arrived, []
        messages = [(as_bytes(message.body), _note(session, message)) for message in arrived]
        tags = [note["delivery_tag"] for _, note in messages]
        session.unanswered |= dict.fromkeys(tags)
        session.last_tag = tags[-1]
        receipt = Receipt(self, is_brokered=True)
        batch, rejects = self.decode_messages(messages, receipt)
        if self.ack.is_routed and self._heeds_ack:
            # No event will ever come for a message that gave none.
            with_event = {batch.envelope.fields_of(row)["tmp"][self.name]["delivery_tag"] for row in batch.rows}
            tags = [tag for tag in tags if tag not in with_event]
        receipt.when_settled(partial(session.decide, tags, True))
        self.receive(self.outbox, batch, rejects)
        if len(session.unanswered) >= self._prefetch:
            session.has_news.set()


def _note(session: Session, message: Any) -> dict[str, Any]:
    delivery, headers = message.delivery_info, message.properties.get("application_headers")
    return {
        "delivery_tag": delivery["delivery_tag"],
        "connection": session.name,
        "exchange": delivery["exchange"],
        "routing_key": delivery["routing_key"],
        "redelivered": delivery["redelivered"],
        "headers": _without_secrets(headers) if headers else {},
    }


def _without_secrets(headers: dict[str | bytes, Any]) -> dict[str, Any]:
    names = (name if isinstance(name, str) else name.decode(errors="replace") for name in headers)
    return {name: value for name, value in zip(names, headers.values(), strict=True) if not SECRET_NAME.search(name)}
