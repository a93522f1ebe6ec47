from contextlib import suppress
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, PerEvent, Period
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Retry, Undeliverable
from wishbone.actor.template import is_one_value
from wishbone.module.output.base import OutputModule
from wishbone.transport.mqtt import HungUp, Session, Url
from wishbone.transport.tls import CaFile

_TRIES_ALONE = 3


class Mqtt(OutputModule):
    """Publish events to an MQTT broker. With QoS 1, an event is delivered when the broker has acknowledged it.

    A broker refuses a message, such as one over its size limit, by hanging up. What it has not acknowledged
    is then sent one by one, and an event at which it hangs up three times in a row fails.

    ```yaml
    module: output.mqtt
    protocol: json
    arguments: {url: "${MQTT_URL}", topic: "sensors/{{ data.host }}"}
    ```
    """

    batch_size = 1000

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        topic: Annotated[
            PerEvent[str], Doc("The topic. A value from the event stays one level of it, unless it ends in `| safe`.")
        ],
        qos: Annotated[Literal[0, 1], Doc("With 0, an event is delivered when it is written.")] = 1,
        retain: Annotated[bool, Doc("Have the broker keep the last message for new subscribers.")] = False,
        client_id: Annotated[str, Doc("By default, the broker picks one.")] = "",
        keepalive: Annotated[Period, Doc("How soon a dead connection is noticed.")] = 60,
        timeout: Annotated[Period, Doc("How long connecting, or publishing a batch, may take.")] = 30,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        is_whole_topic = is_one_value(topic)
        self._topic = self.template(topic, "topic", as_text=True, escape=None if is_whole_topic else _level)
        self._session = Session(url, ca_file, timeout, keepalive)
        self._qos, self._retains, self._client_id = qos, retain, client_id
        self._message_ids: list[int] = []
        self._acknowledged: set[int] = set()
        self._keep_alive = self.timer(self._pump)

    def consume_batch(self, batch: Batch) -> None:
        topics = batch.compute(_checked, self._topic.render_batch(batch))
        outgoing = batch.set_each("data", list(zip(topics, self.encode_messages(batch), strict=True))).healthy()
        self._pump()
        self._connect()
        try:
            self._publish(outgoing.payloads)
        except Retry as error:
            rest = outgoing.keep([one not in self._acknowledged for one in self._message_ids])
            if isinstance(error, HungUp):
                self.send_in_order(rest, self._publish_alone, rest.payloads)
            else:
                rest.fail_all(error)

    def stop(self) -> None:
        self._session.close()

    def _connect(self) -> None:
        if not self._session.client:
            self._session.connect(self._client_id, is_clean=True, on_publish=self._on_publish)

    def _publish(self, messages: Column) -> None:
        session, self._acknowledged = self._session, set()
        self._message_ids = [
            session.client.publish(topic, message, self._qos, self._retains).mid for topic, message in messages
        ]
        session.pump_until(lambda: len(self._acknowledged) == len(messages))
        self._keep_alive.start(session.keepalive / 2)

    def _publish_alone(self, message: tuple[str, bytes]) -> None:
        self._connect()
        for _ in range(_TRIES_ALONE):
            with suppress(HungUp):
                self._publish([message])
                return
            # A broker that is going down fails here, and the message is not blamed.
            self._connect()
        raise Undeliverable(
            f"{self._session.address} hangs up at this message; its {len(message[1]):,} bytes may be over the limit"
        )

    def _pump(self) -> None:
        """Keep an idle connection alive, or notice that it is gone."""
        if self._session.client:
            with suppress(Retry):
                self._session.pump(0)
                self._keep_alive.start(self._session.keepalive / 2)

    def _on_publish(self, _client: object, _data: object, message_id: int, *_: object) -> None:
        self._session.packets += 1
        self._acknowledged.add(message_id)


def _level(value: Any) -> str:
    if "/" in (text := str(value)):
        raise Undeliverable(f"{text!r:.80} would add levels to the topic")
    return text


def _checked(topic: str) -> str:
    """A broker hangs up on a bad topic, and the retry would bring it again."""
    if not topic.isprintable() or "+" in topic or "#" in topic or not 0 < len(topic.encode()) < 65536:
        raise Undeliverable(f"{topic!r:.80} is not a topic to publish to")
    return topic
