from typing import Annotated, Any, Literal
from urllib.parse import quote

from msgspec import Meta

from wishbone.actor.arguments import Doc, PerEvent, Port, Seconds
from wishbone.actor.config import ActorConfig
from wishbone.actor.module import Module
from wishbone.module.input.amqp import Amqp as Consumer
from wishbone.module.output.amqp import Amqp as Publisher
from wishbone.transport.amqp import Broker


class _Declaring(Module):
    """The arguments that both add-ons share."""

    broker: Broker

    def __init__(
        self,
        actor_config: ActorConfig,
        host: Annotated[str, Doc("The broker, as `host` or `host:port`.")] = "localhost",
        vhost: Annotated[str, Doc("The virtual host.")] = "/",
        user: Annotated[str, Doc("To log in.")] = "guest",
        password: Annotated[str, Doc("See `user`.")] = "guest",
        ssl: Annotated[bool, Doc("Use TLS, and check the certificate.")] = False,
        exchange_type: Annotated[str, Doc("For declaring the exchange.")] = "direct",
        exchange_durable: Annotated[bool, Doc("The same.")] = False,
        exchange_auto_delete: Annotated[bool, Doc("The same.")] = True,
        exchange_passive: Annotated[bool, Doc("The same.")] = False,
        exchange_arguments: Annotated[dict[str, Any], Doc("The same.")] = {},
        queue: Annotated[str, Doc("The queue.")] = "wishbone",
        queue_declare: Annotated[bool, Doc("Declare it.")] = True,
        queue_durable: Annotated[bool, Doc("For declaring it.")] = False,
        queue_exclusive: Annotated[bool, Doc("The same.")] = False,
        queue_auto_delete: Annotated[bool, Doc("The same.")] = True,
        queue_arguments: Annotated[dict[str, Any], Doc("The same.")] = {},
        **common: Any,
    ) -> None:
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        url = f"amqp{'s' * ssl}://{login}@{host}/{quote(vhost, safe='')}"
        super().__init__(actor_config, url=url, queue=queue, **common)  # type: ignore[call-arg]
        exchange = {
            "type": exchange_type,
            "passive": exchange_passive,
            "durable": exchange_durable,
            "auto_delete": exchange_auto_delete,
            "arguments": exchange_arguments,
        }
        declared = {
            "durable": queue_durable,
            "exclusive": queue_exclusive,
            "auto_delete": queue_auto_delete,
            "arguments": queue_arguments,
        }
        self.broker.topology = self.broker.topology._replace(
            exchange_options=exchange, queue_options=declared if queue_declare else None
        )


class AmqpInput(_Declaring, Consumer):
    """`input.amqp`, with the arguments and defaults of Wishbone 3's add-on.

    If `ack` is not routed, a message is acknowledged when all that came of it is safe.

    ```yaml
    module: wishbone_contrib.module.input.amqp
    protocol: json
    arguments: {port: "${AMQP_PORT}", queue: orders, queue_durable: true, queue_auto_delete: false}
    ```
    """

    hides_arguments = ("url", "declare", "routing_keys", "prefetch")

    def __init__(
        self,
        actor_config: ActorConfig,
        host: Annotated[str, Doc("The broker.")] = "localhost",
        port: Annotated[Port, Doc("Its port.")] = 5672,
        routing_key: Annotated[str, Doc("For binding the queue to the exchange.")] = "",
        prefetch_count: Annotated[int, Meta(ge=0, le=65535), Doc("The most messages under way; 0 is 65,535.")] = 1,
        no_ack: Annotated[bool, Doc("Acknowledge messages without waiting for `ack`, and take 2,000 at once.")] = False,
        heartbeat: Annotated[Seconds, Doc("How soon a dead connection is noticed.")] = 0,
        **common: Any,
    ) -> None:
        prefetch = 2000 if no_ack else prefetch_count or 65535
        address = host if ":" in host else f"{host}:{port}"
        super().__init__(
            actor_config, address, routing_keys=[routing_key], prefetch=prefetch, heartbeat=heartbeat, **common
        )
        self._heeds_ack = not no_ack


class AmqpOutput(_Declaring, Publisher):
    """`output.amqp`, with the arguments and defaults of Wishbone 3's add-on.

    ```yaml
    module: wishbone_contrib.module.output.amqp
    protocol: json
    arguments: {host: "localhost:${AMQP_PORT}", queue: orders, queue_durable: true, queue_auto_delete: false}
    ```
    """

    hides_arguments = ("url", "declare", "persistent")

    def __init__(
        self,
        actor_config: ActorConfig,
        exchange: Annotated[str, Doc("The exchange to publish to.")] = "wishbone",
        routing_key: Annotated[PerEvent[str], Doc("Without one and without an exchange, the queue's name.")] = "",
        delivery_mode: Annotated[Literal[1, 2], Doc("With 2, the broker keeps messages on disk.")] = 1,
        heartbeat: Annotated[Seconds, Doc("It has no effect; `timeout` notices a dead connection.")] = 0,
        **common: Any,
    ) -> None:
        key = routing_key if routing_key or exchange else None
        super().__init__(actor_config, exchange=exchange, routing_key=key, persistent=delivery_mode == 2, **common)
