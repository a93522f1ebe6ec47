import re
from collections import deque
from functools import partial
from hashlib import blake2b
from typing import Annotated, Any, Literal

from gevent.event import Event as Signal
from msgspec import Meta

from wishbone.actor.arguments import Doc, Period
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry
from wishbone.actor.receipt import Receipt
from wishbone.module.input.base import InputModule
from wishbone.transport.mqtt import Session, Url
from wishbone.transport.tls import CaFile

_FILTER = r"(?:#|(?:\+|[^+#/]*)(?:/(?:\+|[^+#/]*))*(?:/#)?)"


class Mqtt(InputModule):
    """Subscribe to topics of an MQTT broker, such as Mosquitto.

    A message is acknowledged once it is synced to the journal. The session is persistent, under an id
    that stays with the state folder, so the broker keeps messages while the router is down.
    `tmp.<module>` has `topic` and `retain`.

    ```yaml
    module: input.mqtt
    protocol: json
    arguments: {url: "${MQTT_URL}", topics: [sensors/#]}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        topics: Annotated[str | list[str], Doc("Topic filters, which may hold `+` and `#`.")],
        qos: Annotated[Literal[0, 1], Doc("With 0, the broker sends a message at most once.")] = 1,
        client_id: Annotated[Annotated[str, Meta(min_length=1)] | None, Doc("Instead of our own stable id.")] = None,
        clean_session: Annotated[bool, Doc("Have the broker forget us between connections.")] = False,
        keepalive: Annotated[Period, Doc("How soon a dead connection is noticed.")] = 30,
        timeout: Annotated[Period, Doc("How long connecting may take.")] = 10,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._topics = [topics] if isinstance(topics, str) else topics
        for topic in self._topics or [""]:
            if not topic or not re.fullmatch(_FILTER, topic):
                raise ArgumentError(f"{topic!r} is not a topic filter such as sensors/+/heat or sensors/#", "topics")
        self._session = Session(url, ca_file, timeout, keepalive)
        self._qos, self._client_id, self._is_clean = qos, client_id, clean_session
        self._arrived: list[Any] = []
        # MQTT wants acknowledgements in order: for each batch, its receipt and its messages' ids.
        self._unacknowledged: deque[tuple[Receipt, list[int]]] = deque()
        self._is_stopping = False

    def check_routes(self) -> None:
        self.check_journaled_routes([self.outbox])

    def start(self) -> None:
        # Some brokers take no id of more than 23 characters.
        own_id = "wishbone" + blake2b(f"{self.stage.store.identity()} {self.name}".encode(), digest_size=7).hexdigest()
        self._client_id = self._client_id or own_id
        self.follow_routes()

    def follow_routes(self) -> None:
        for queue in self.outbox.queues:
            queue.journal_all()

    def run(self) -> None:
        # The connection outlives this greenlet, to acknowledge what is being synced at a stop.
        self.actor.spawn(partial(self.keep_trying, self._listen, (Retry,)))
        try:
            Signal().wait()
        finally:
            self._is_stopping = True

    def stop(self) -> None:
        if self._session.client:
            self._acknowledge()
        self._session.close()

    def _listen(self) -> None:
        if self._is_stopping:
            return
        session = self._session
        self._arrived.clear()
        self._unacknowledged.clear()
        session.connect(
            self._client_id or "", is_clean=self._is_clean, on_message=self._on_message, on_subscribe=self._on_subscribe
        )
        # A broker may have forgotten its sessions, so subscribe every time.
        session.client.subscribe([(topic, self._qos) for topic in self._topics])
        while True:
            if self._arrived:
                self._pass_on()
            self._acknowledge()
            session.pump(session.keepalive / 4)

    def _on_message(self, _client: object, _data: object, message: Any) -> None:
        self._session.packets += 1
        # What comes after a stop is not acknowledged, so the broker sends it again.
        if not self._is_stopping:
            self._arrived.append(message)

    def _on_subscribe(self, _client: object, _data: object, _id: int, codes: list[Any], _properties: object) -> None:
        if refused := [topic for topic, code in zip(self._topics, codes, strict=False) if code.is_failure]:
            self.log.error(f"{self._session.address} refused the subscription to {', '.join(refused)}.")
        else:
            self.log.info(f"Subscribed to {', '.join(self._topics)} at {self._session.address}.")

    def _pass_on(self) -> None:
        self.wait_for_reload()
        arrived, self._arrived = self._arrived, []
        receipt = Receipt(self)
        receipt.when_settled(self._session.wake)
        self._unacknowledged.append((receipt, [message.mid for message in arrived if message.qos]))
        messages = [(message.payload, {"topic": message.topic, "retain": message.retain}) for message in arrived]
        self.receive(self.outbox, *self.decode_messages(messages, receipt))
        self.actor.wait_for_room()

    def _acknowledge(self) -> None:
        while self._unacknowledged and self._unacknowledged[0][0].settled:
            for message_id in self._unacknowledged.popleft()[1]:
                self._session.client.ack(message_id, 1)
